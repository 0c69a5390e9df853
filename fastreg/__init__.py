"""Exact, fast regularised linear models, model selection and bias-variance simulation."""

from importlib import import_module
from typing import Any

# Names load on first use, so that importing fastreg imports neither Numba nor scikit-learn.
_MODULES = {
    "kernels.runtime.loader": "backend use_backend",
    "design.moments": "Moments",
    "path": "Path",
    "solvers.lasso": "lasso_path",
    "solvers.ridge": "ridge_path",
    "solvers.subset": "subset_path",
    "solvers.logistic": "logistic_path",
    "selection.tuning": "tune",
    "selection.nested": "assess",
    "selection.subsamples": "stability",
    "estimators.lasso": "Lasso ElasticNet LassoCV ElasticNetCV",
    "estimators.least_squares": "LinearRegression",
    "estimators.ridge": "Ridge RidgeCV",
    "estimators.bayesian": "BayesianLinearRegression",
    "estimators.polynomial": "PolynomialRegression",
    "estimators.subset": "BestSubset BestSubsetCV",
    "estimators.logistic": "LogisticRegression LogisticRegressionCV",
    "estimators.erm": "ERMClassifier ERMRegressor",
    "simulation": "bias_variance learning_curve compare",
    "warming": "warmup",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = [*_HOMES, "scenarios", "theory"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'fastreg' has no attribute {name!r}")
    module = import_module(f"fastreg.{_HOMES.get(name, name)}")
    globals()[name] = value = getattr(module, name) if name in _HOMES else module
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
