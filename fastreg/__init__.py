"""Exact, fast regularised linear models, model selection and bias-variance simulation."""

import lazy_loader

# The names in __init__.pyi load on first use, so importing fastreg imports neither Numba nor scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
