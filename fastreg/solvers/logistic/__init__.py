"""Logistic regression, two-class and multinomial, with l1, l2, both or no penalty."""

from fastreg.solvers.logistic.path import logistic_path

__all__ = ["logistic_path"]
