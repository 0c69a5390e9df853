"""The decomposition of squared error into squared bias, variance and noise."""

from typing import Any

import numpy as np

from fastreg.design.limits import Floats
from fastreg.design.rows import flatten
from fastreg.fits import Fits
from fastreg.kernels.tallies import Models, Points, Sums, Target, add_linear, add_predictions, predict_all
from fastreg.scenarios.base import Scenario
from fastreg.scenarios.targets import LinearTestSet, TestSet
from fastreg.simulation.methods import Outcome
from fastreg.simulation.scores import all_scores, columns_of
from fastreg.simulation.tally import Judge, Tally, Terms

_EXAMPLES = 30  # fits of one variable that are kept for plots
_SCRATCH_SIZE = 2**14  # predictions held at a time, where that is at least 40 replicates' worth


class SquaredError(Judge):
    """Judges regressors."""

    def __init__(
        self, scenario: Scenario, test: TestSet, first: Outcome, n_repeats: int, examples: bool
    ) -> None:
        super().__init__(test, first, n_repeats, len(test.mean))
        if not isinstance(test, LinearTestSet):
            self.weights /= self.weights.sum()
        self.noise = None if test.noise_variance is None else scenario._irreducible(test)
        self.examples = _EXAMPLES if examples and test.X.shape[1] == 1 else 0
        self.rows = None  # the test rows, where kernels evaluate the fits
        if first.fits is not None and isinstance(test.X, np.ndarray):
            self.rows = np.ascontiguousarray(test.X, np.float64)
        self.target = Target(
            np.array(test.mean, np.float64), self.weights, self._predictions(first, 1)[..., 0]
        )

    def footprint(self) -> int:
        return self.models * (2 if self.rows is not None else 3 * self.cells)

    def _linear(self, fits: Fits) -> tuple[Models, Points]:
        """Put fits, and the points to evaluate them at, in the form that kernels take."""
        rows, (tasks, models, _, width) = np.ascontiguousarray(columns_of(fits, self.rows)), fits.coefs.shape
        coefs = fits.coefs.reshape(tasks * models, width)
        values, step, stride = flatten(coefs) if width else (coefs.ravel(), 0, 1)
        if stride != 1 or step < width:
            values, step = np.ascontiguousarray(coefs).ravel(), width
        columns = np.arange(width) if fits.columns is None else np.ascontiguousarray(fits.columns)
        test = self.test
        rho, level = (test.rho, test.level) if isinstance(test, LinearTestSet) else (0.0, np.ones(len(rows)))
        intercepts = np.ascontiguousarray(fits.intercepts[..., 0])
        return Models(values, step, intercepts, columns), Points(self.cells - len(rows), rho, rows, level)

    def _predictions(self, outcome: Outcome, count: int) -> Floats:
        """Give the predictions of the block's first replicates, (models, points, count)."""
        fits, values = outcome.fits, outcome.predictions
        if fits is not None and self.rows is not None:
            out = np.empty((self.models, self.cells, count))
            predict_all(*self._linear(fits), out)
            return out
        values = values if fits is None else all_scores(fits, self.test.X)[..., 0]
        assert values is not None
        return np.ascontiguousarray(values[:count].transpose(1, 2, 0))

    def _score(self, outcome: Outcome, sums: Sums, tally: Tally, replicates: range) -> None:
        fits, count = outcome.fits, len(replicates)
        if fits is not None and self.rows is not None:
            scratch = np.empty((self.cells, min(max(_SCRATCH_SIZE // self.cells, 32) | 8, count)))
            add_linear(*self._linear(fits), self.target, sums, scratch)
        else:
            add_predictions(self._predictions(outcome, count), self.target, sums)
        if not np.isfinite(sums.errors).all():
            model, index = np.argwhere(~np.isfinite(sums.errors))[0]
            raise ValueError(f"the fit to replicate {replicates[index]} at grid point {model} isn't finite")
        if replicates.start < self.examples:
            kept = min(self.examples - replicates.start, count)
            tally.examples.append(self._predictions(outcome, kept)[:, self.shown])

    def _decompose(self, tally: Tally) -> Terms:
        weights, count, sizes = self.weights, self.n_repeats, self._group_sizes()[:, None]
        firsts, total, gap = tally.firsts, tally.firsts.sum(axis=0), self.target.centre - self.target.truth

        def estimates(count: Any, length: Floats, along: Floats, squares: Floats) -> Floats:
            """From the sums' squared length and product with ``gap``, give both terms but for ``|gap|^2``."""
            variance = (squares - length / count) / (count - 1)
            # The squared distance of a mean of B fits from the truth is too large by variance / B.
            return np.array([2 * along / count + length / count**2 - variance / count, variance])

        length, along, squares = total**2 @ weights, (total * gap) @ weights, tally.squares.sum(axis=0)
        whole = estimates(count, length, along, squares)
        products = firsts.transpose(1, 0, 2) @ np.stack([total * weights, gap * weights], axis=2)
        lengths = length - 2 * products[..., 0].T + np.square(firsts) @ weights
        with np.errstate(divide="ignore", invalid="ignore"):  # two replicates give no standard error
            others = estimates(count - sizes, lengths, along - products[..., 1].T, squares - tally.squares)
        shifts = np.where(np.isfinite(others), others - whole[:, None], np.nan)
        spreads = np.sqrt(np.mean((count / sizes - 1) * shifts**2, axis=1))  # the jackknife over groups
        bias = "bias2_plus_noise" if self.noise is None else "bias2"
        terms = {bias: gap**2 @ weights + whole[0], f"{bias}_se": spreads[0]}
        terms |= {"variance": np.maximum(whole[1], 0), "variance_se": spreads[1]}
        if self.noise is not None:
            terms["noise_variance"], terms["noise_variance_se"] = (
                np.full(self.models, x) for x in self.noise
            )
            tally.errors += self.noise[0]
        return terms

    def by_point(self, tally: Tally) -> tuple[Terms, dict[str, Any]]:
        count, shown, test = self.n_repeats, self.shown, self.test
        mean = tally.firsts.sum(axis=0)[:, shown] / count
        second, third, fourth = tally.powers[:, shown].transpose(2, 0, 1) / count
        fourth = fourth - mean * (4 * third - mean * (6 * second - 3 * mean**2))
        third, second = third - mean * (3 * second - 2 * mean**2), np.maximum(second - mean**2, 0)
        mean_fit, truth = self.target.centre[:, shown] + mean, self.target.truth[shown]
        gap, variance = mean_fit - truth, second * count / (count - 1)
        noise = 0.0 if self.noise is None else np.broadcast_to(test.noise_variance, self.cells)[shown]

        def spread(single: Floats) -> Floats:
            return np.sqrt(np.maximum(single, 0) / (count - 1))

        bias = "bias2_plus_noise" if self.noise is None else "bias2"
        terms = {
            bias: gap**2 - variance / count,
            f"{bias}_se": spread(4 * gap**2 * second + 2 * second**2 / count),
            "variance": variance,
            "variance_se": spread(fourth - second**2 * (count - 3) / (count - 1)),
            "test_error": gap**2 + second + noise,
            "test_error_se": spread(fourth - second**2 + 4 * gap * (third + gap * second)),
        }
        if self.noise is not None:
            terms |= {"noise_variance": noise + np.zeros_like(gap), "noise_variance_se": np.zeros_like(gap)}
        examples = np.concatenate(tally.examples, axis=2).transpose(2, 0, 1) if tally.examples else None
        return terms, {"truth": truth, "mean_fit": mean_fit, "mean_fit_se": spread(second), "fits": examples}
