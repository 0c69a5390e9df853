"""L0Learn, whose path of penalties reaches only some of the sizes."""

import l0learn
import numpy as np


def path(timed, X, y, max_size, swaps=True):
    X, algorithm = np.asfortranarray(X), "CDPSI" if swaps else "CD"
    fit = timed(lambda: l0learn.fit(X, y, penalty="L0", algorithm=algorithm, max_support_size=max_size))
    return {"coefs": fit.coeffs[0].toarray().T, "intercepts": np.array(fit.intercepts[0])}
