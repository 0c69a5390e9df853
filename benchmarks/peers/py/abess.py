"""abess, which splices its way to a subset of each size and returns the one that its criterion picks."""

import numpy as np
from abess.linear import LinearRegression
from scipy import sparse


def path(timed, X, y, max_size):
    """Search every size up to ``max_size``. The coefficients are those of the last, from an untimed fit."""
    X = sparse.coo_matrix(X) if sparse.issparse(X) else np.asfortranarray(X)
    model = LinearRegression(support_size=list(range(max_size + 1)), thread=0)
    timed(lambda: model.fit(X, y))
    last = LinearRegression(support_size=max_size).fit(X, y)
    return {"coefs": last.coef_[None], "intercepts": np.atleast_1d(last.intercept_)}
