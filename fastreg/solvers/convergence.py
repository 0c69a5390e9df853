"""Say that a solver stopped short."""

import warnings


def warn_unconverged(message: str) -> None:
    """Issue scikit-learn's ``ConvergenceWarning``, which is imported only then."""
    from sklearn.exceptions import ConvergenceWarning

    warnings.warn(message, ConvergenceWarning, stacklevel=2)
