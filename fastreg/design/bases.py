"""Polynomial bases: products of Legendre polynomials over a box."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np

from fastreg.design.batch import as_matrix
from fastreg.design.limits import Floats, Indices, reserve
from fastreg.kernels.polynomial import Terms, expand_rows
from fastreg.kernels.runtime.threads import use_threads

_SAMPLE_ROWS = 512
_FENCE = 8.0  # interquartile ranges beyond which a value is an outlier


def count_terms(variables: int, degree: int) -> int:
    """Count the monomials up to a degree, the constant included."""
    return math.comb(variables + degree, degree)


@lru_cache(16)
def polynomial_terms(variables: int, degree: int) -> Terms:
    """List the terms by degree, in the order of scikit-learn's ``PolynomialFeatures``."""
    count = count_terms(variables, degree)
    reserve(
        min(count, 2**200) * (2 * variables + 30),
        f"listing the terms of degree {degree} in {variables} variables",
    )
    terms = [term for k in range(degree + 1) for term in combinations_with_replacement(range(variables), k)]
    places = {term: place for place, term in enumerate(terms)}
    powers, lower = np.zeros((2, variables, count), np.int64)
    recipe = np.zeros((count, 3), np.int64)
    for place, term in enumerate(terms[1:], 1):
        for variable in set(term):
            first = term.index(variable)
            powers[variable, place], lower[variable, place] = (
                term.count(variable),
                places[term[:first] + term[first + 1 :]],
            )
        first = term.index(term[-1])
        recipe[place] = term[-1], places[term[:first]], places[term[first:]]
    # The normalised polynomials satisfy t P[k] = steps[k + 1] P[k + 1] + steps[k] P[k - 1].
    k = np.arange(degree + 2.0)
    return Terms(powers, lower, recipe, k / np.sqrt(abs(4 * k * k - 1)))


@dataclass(frozen=True)
class PolynomialBasis:
    """Products of Legendre polynomials that are orthonormal, as a mean, over ``centres +- radii``.

    Calling it on rows gives every term but the constant, (rows, terms - 1).
    """

    centres: tuple[float, ...]
    radii: tuple[float, ...]
    degree: int

    @classmethod
    def around(cls, X: Floats, degree: int) -> Self:
        """Span the bulk of a sample of the rows.

        A box that reached to a far outlier would squeeze the other rows into a sliver of it, where no
        polynomial fitted without the outlier could be written down accurately.
        """
        sample = np.sort(X[:: len(X) // _SAMPLE_ROWS | 1], axis=0)
        low, high = sample[len(sample) // 4], sample[-1 - len(sample) // 4]
        inside = (abs(sample - (low + high) / 2) <= (_FENCE + 0.5) * (high - low)) | (low == high)
        low, high = (
            sample.min(axis=0, where=inside, initial=np.inf),
            sample.max(axis=0, where=inside, initial=-np.inf),
        )
        if (low == high).any():
            low, high = np.where(low == high, [X.min(axis=0), X.max(axis=0)], [low, high])
        radii = np.where(high > low, (high - low) / 2, 1.0)
        return cls.over(np.array([(low + high) / 2, radii]), degree)

    @classmethod
    def over(cls, box: Floats, degree: int) -> Self:
        """Span a box, given as its centres and radii."""
        return cls(tuple(box[0].tolist()), tuple(box[1].tolist()), degree)

    @property
    def terms(self) -> Terms:
        """The terms, the constant first."""
        return polynomial_terms(len(self.centres), self.degree)

    @property
    def box(self) -> Floats:
        """The centres and the radii, (2, variables)."""
        return np.array([self.centres, self.radii])

    def __call__(self, X: Any) -> Floats:
        X, terms = dense_columns(X), self.terms
        reserve(len(terms.recipe) * len(X), f"a basis of {len(terms.recipe)} terms on {len(X)} rows")
        out = np.empty((len(terms.recipe), len(X)))
        with use_threads(None if out.size > 2**16 else 1) as workers:
            expand_rows(as_matrix(X), self.box, terms, out, workers)
        return out[1:].T


def dense_columns(X: Any) -> Floats:
    """Give checked rows as a dense float array. Their powers would not be sparse anyway."""
    if isinstance(X, np.ndarray):
        return X.astype(np.float64, copy=False)
    reserve(X.shape[0] * X.shape[1], "a dense copy of X, for its powers,")
    return X.toarray()


def term_names(powers: Indices, labels: list[str]) -> list[str]:
    """Name each monomial, (terms, variables), as in ``"a^2 b"``."""
    return [
        " ".join(label if power == 1 else f"{label}^{power}" for label, power in zip(labels, row) if power)
        for row in powers.tolist()
    ]
