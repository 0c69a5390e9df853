"""The ridge estimators."""

from fastreg.estimators.ridge.plain import Ridge
from fastreg.estimators.ridge.tuned import RidgeCV

__all__ = ["Ridge", "RidgeCV"]
