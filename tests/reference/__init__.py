"""Plain NumPy versions of every method: slow, short and obviously right."""
