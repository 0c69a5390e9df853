"""Checked data, in the forms that solvers want: rows, moments, folds and batches of tasks."""
