"""mlxtend's bootstrap decomposition, around the quickest solver of scikit-learn's ridge."""

from functools import partial

from mlxtend.evaluate import bias_variance_decomp
from sklearn.linear_model import Ridge


def ridge(timed, X, y, X_test, y_test, alpha, rounds):
    def run(solver):
        model = Ridge(alpha, solver=solver)
        return bias_variance_decomp(model, X, y, X_test, y_test, "mse", rounds, random_seed=0)

    mse, bias, variance = timed(*(partial(run, solver) for solver in ("cholesky", "svd")))
    return {"mse": [mse], "bias2_plus_noise": [bias], "variance": [variance]}
