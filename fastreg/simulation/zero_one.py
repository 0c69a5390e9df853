"""Domingos's (2000) decomposition of the 0-1 loss.

At each point the best class is the likeliest one, and the main prediction is the class predicted most often.
Bias is 1 where they differ. Variance is the chance that a fit departs from the main prediction, which adds
to the error at unbiased points and, where it lands on the best class, takes from it at biased ones.
"""

from typing import Any

import numpy as np

from fastreg.design.limits import Floats
from fastreg.estimators.classifier import predicted_codes
from fastreg.kernels.tallies import Sums, Target, add_votes
from fastreg.scenarios.targets import TestSet
from fastreg.simulation.methods import Outcome
from fastreg.simulation.scores import all_scores
from fastreg.simulation.tally import Judge, Tally, Terms

_HALF_SAMPLES = 48


class ZeroOne(Judge):
    """Judges classifiers."""

    def __init__(self, test: TestSet, first: Outcome, n_repeats: int) -> None:
        super().__init__(test, first, n_repeats, test.mean.size)
        self.weights /= self.weights.sum()
        self.chances = np.ascontiguousarray(test.mean.T)  # (classes, points)
        self.best, self.known = self.chances.argmax(axis=0), test.noise_variance is not None

    def footprint(self) -> int:
        return self.models * self.cells

    def _score(self, outcome: Outcome, sums: Sums, tally: Tally, replicates: range) -> None:
        fits, classes = outcome.fits, outcome.predictions
        classes = classes if fits is None else predicted_codes(all_scores(fits, self.test.X))
        rows = np.ascontiguousarray(classes, np.int64).reshape(-1, len(self.weights))
        add_votes(rows, Target(self.chances.ravel(), self.weights, np.empty((0, 0))), sums)

    def _at_points(self, shares: Floats) -> Terms:
        """Give the terms, (..., points), from the shares of the votes, (..., classes, points)."""
        main, wins = np.zeros(shares[..., 0, :].shape, np.int64), shares[..., 0, :]
        for label in range(1, len(self.chances)):  # argmax is slow along a short axis
            main[shares[..., label, :] > wins] = label
            wins = np.maximum(wins, shares[..., label, :])
        biased, right = main != self.best, shares[..., self.best, np.arange(len(self.best))]
        harmful, helpful = (1 - wins) * ~biased, right * biased
        terms = {
            "bias" if self.known else "bias_plus_noise": biased.astype(np.float64),
            "variance": 1 - wins,
            "unbiased_variance": harmful,
            "biased_variance": helpful,
            "net_variance": harmful - helpful,
        }
        if self.known:
            terms["noise_effect"] = right - np.einsum("...kt,kt->...t", shares, self.chances)
        return terms

    def _decompose(self, tally: Tally) -> Terms:
        # The main prediction is no smooth function of the votes, so a jackknife would fail. An estimate
        # from half of the groups strays from the whole's about as far as that does from its target.
        ranks = np.random.default_rng(0).random((_HALF_SAMPLES, self.groups)).argsort(axis=1)
        members = np.vstack([np.ones(self.groups), ranks < self.groups // 2])
        counts = members @ self._group_sizes()
        scale = counts[1:] / (self.n_repeats - counts[1:])
        rows = []
        for votes in tally.firsts.transpose(1, 0, 2):
            shares = (members @ votes / counts[:, None]).reshape(len(members), *self.chances.shape)
            rows.append({name: values @ self.weights for name, values in self._at_points(shares).items()})
        terms = {}
        for name in rows[0]:
            values = np.array([row[name] for row in rows])
            terms[name] = values[:, 0]
            terms[f"{name}_se"] = np.sqrt(np.mean(scale * (values[:, 1:] - values[:, :1]) ** 2, axis=1))
        if self.known:
            terms["noise"] = np.full(self.models, (1 - self.chances.max(axis=0)) @ self.weights)
            terms["noise_se"] = np.zeros(self.models)
        return terms

    def by_point(self, tally: Tally) -> tuple[Terms, dict[str, Any]]:
        count, shown = self.n_repeats, self.shown
        shares = tally.firsts.sum(axis=0).reshape(self.models, *self.chances.shape) / count
        terms = self._at_points(shares)
        hits, squares = (np.einsum("mkt,kt->mt", shares, self.chances**power) for power in (1, 2))
        terms["variance_se"] = np.sqrt(terms["variance"] * (1 - terms["variance"]) / (count - 1))
        terms["test_error"] = 1 - hits
        terms["test_error_se"] = np.sqrt(np.maximum(squares - hits**2, 0) / (count - 1))
        if self.known:
            terms["noise"] = np.tile(1 - self.chances.max(axis=0), (self.models, 1))
        mean_fit = shares.mT[:, shown]
        spread = np.sqrt(mean_fit * (1 - mean_fit) / (count - 1))
        fields = {"truth": self.chances.T[shown], "mean_fit": mean_fit, "mean_fit_se": spread, "fits": None}
        return {name: values[:, shown] for name, values in terms.items()}, fields
