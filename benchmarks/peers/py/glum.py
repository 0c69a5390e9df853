"""glum's l2 logistic regression, by its faster solver."""

from functools import partial

from glum import GeneralizedLinearRegressor


def logistic(timed, X, y, alpha, tol):
    solvers = ["lbfgs", "irls-ls"] if X.shape[1] <= 2000 else ["lbfgs"]
    options = {"family": "binomial", "alpha": alpha, "l1_ratio": 0, "gradient_tol": tol, "max_iter": 10_000}
    models = [GeneralizedLinearRegressor(solver=solver, **options) for solver in solvers]
    model = timed(*(partial(model.fit, X, y) for model in models))
    return {"coef_": model.coef_, "intercept_": model.intercept_}
