"""Empirical risk minimisation by gradient descent, SGD, Adam, AdamW and Newton's method."""
