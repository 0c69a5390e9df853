"""Solvers: a batch of training sets in, `Fits` out."""
