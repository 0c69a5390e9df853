"""NIST's certified regressions, and the correct digits of fastreg and its peers on each."""

import re

import numpy as np
import scipy.linalg
import statsmodels.api as sm

import fastreg as fr

SETS = "Norris Pontius NoInt1 NoInt2 Filip Longley Wampler1 Wampler2 Wampler3 Wampler4 Wampler5".split()


def digits(found, certified):
    """The least log relative error, capped at the 15 digits that are certified."""
    errors = np.abs(found - certified) / np.where(certified == 0, 1, np.abs(certified))
    return float(-np.log10(np.clip(np.nan_to_num(errors, nan=1).max(), 1e-15, 1)))


def correct_digits(data_dir, name):
    """Map each library to its digits in the coefficients and, where it gives them, the standard errors."""
    text = (data_dir / "nist" / f"{name}.dat").read_text()
    coef, errors = np.array(re.findall(r"^\s+B\d+\s+(\S+)\s+(\S+)\s*$", text, re.M), float).T
    table = np.loadtxt(text.splitlines()[60:])
    y, x, intercept = table[:, 0], table[:, 1:], not name.startswith("NoInt")
    X = x ** np.arange(1, len(coef)) if intercept and x.shape[1] == 1 else x
    design = sm.add_constant(X) if intercept else X
    if name == "Filip":
        ours = fr.PolynomialRegression(10).fit(x, y).summary()
    else:
        ours = fr.LinearRegression(fit_intercept=intercept).fit(X, y).summary()
    found = {
        "fastreg": (ours.coef, ours.std_error),
        "NumPy": (np.linalg.lstsq(design, y)[0],),
        "SciPy": (scipy.linalg.lstsq(design, y)[0],),
    }
    for method in "pinv", "qr":
        theirs = sm.OLS(y, design).fit(method=method)
        found[f"statsmodels {method}"] = theirs.params, theirs.bse
    return {who: list(map(digits, own, (coef, errors))) for who, own in found.items()}
