"""``Path``, linear models in order of complexity, and ``Model``, one of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from fastreg.criteria import Criterion, residual_variance
from fastreg.design.batch import Batch
from fastreg.design.data import check_new_rows, read_matrix
from fastreg.design.factor import full_model
from fastreg.design.features import Features
from fastreg.design.limits import Floats, Indices, check_count, check_number
from fastreg.design.partitions import is_lazy, map_rows
from fastreg.design.products import matmul
from fastreg.display import Result, table
from fastreg.fits import Fits
from fastreg.kernels.runtime.threads import use_threads

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


def linear_scores(X: Any, coefs: Floats, intercepts: Any, features: Features, owner: str) -> Floats:
    """Check new rows and score them: ``coefs`` of shape (..., p) give scores of shape (rows, ...).

    A Dask X gives a Dask array.
    """
    if is_lazy(X):
        score = partial(linear_scores, coefs=coefs, intercepts=intercepts, features=features, owner=owner)
        return map_rows(X, score, coefs.shape[:-1])
    rows, given = read_matrix(X, features, owner=owner, for_product=True)
    features.require_same(given, owner)
    with np.errstate(invalid="ignore", over="ignore"):
        scores = matmul(rows, coefs.reshape(-1, features.count).T).reshape(-1, *coefs.shape[:-1])
        if not np.isfinite(scores.sum()):  # a NaN or infinity in X shows here, which saves a pass over it
            check_new_rows(X, features, owner)
    scores += intercepts
    return scores


def coefficient_table(
    coef: Floats, intercept: Any, features: Features, outputs: Any = None
) -> "pd.DataFrame":
    """Tabulate one model: a row for the intercept and for each coefficient, and a column for each output."""
    coef = np.atleast_2d(coef)
    values = np.column_stack([np.broadcast_to(intercept, len(coef)), coef]).T
    return table(values, ["(Intercept)", *features.labels], ["coef"] if values.shape[1] == 1 else outputs)


@dataclass(frozen=True, eq=False, repr=False)
class Model(Result):
    """One model of a path.

    Attributes
    ----------
    coef : ndarray of shape (p,) or (outputs, p)
    intercept : float or ndarray of shape (outputs,)
        Both are also there as ``coef_`` and ``intercept_``, as on an estimator.
    df, rss, alpha, gap, size, optimal
        The model's entries in its path, or ``None`` where the path has none.
    """

    coef: Floats
    intercept: Any
    features: Features
    df: float
    rss: float | None = None
    alpha: float | None = None
    gap: float | None = None
    size: int | None = None
    optimal: bool | None = None

    coef_ = property(lambda self: self.coef)
    intercept_ = property(lambda self: self.intercept)

    @property
    def support(self) -> Indices:
        """The positions of the non-zero coefficients."""
        return np.flatnonzero(np.atleast_2d(self.coef).any(axis=0))

    def predict(self, X: Any) -> Floats:
        """Give the linear prediction for each row of X."""
        with use_threads():
            return linear_scores(X, self.coef, self.intercept, self.features, "this model")

    def to_frame(self) -> "pd.DataFrame":
        """Give the intercept and the coefficients by name."""
        return coefficient_table(self.coef, self.intercept, self.features)

    def __repr__(self) -> str:
        facts = [
            f"{name}={value:.4g}" for name in ("alpha", "size") if (value := getattr(self, name)) is not None
        ]
        facts.append(f"{len(self.support)} of {self.features.count} coefficients non-zero")
        facts += [] if self.optimal is None else ["proven best" if self.optimal else "not proven best"]
        return f"Model({', '.join(facts)})"


@dataclass(frozen=True, eq=False, repr=False)
class Path(Result):
    """Linear models in order of complexity, the simplest first.

    Attributes
    ----------
    coefs : ndarray of shape (models, p), or (models, outputs, p) for several targets or classes
    intercepts : ndarray of shape (models,) or (models, outputs)
    df : ndarray of shape (models,)
        Degrees of freedom, without the intercept's.
    rss : ndarray of shape (models,)
        Weighted residual sum of squares, over all targets. ``None`` on a classifier's path.
    alphas, gaps : ndarray of shape (models,), on penalised paths
        The penalties, and each model's duality gap over the variance of y.
    sizes, optimal : ndarray of shape (models,), on subset paths
        The sizes, and whether each subset is proven the best of its size.
    n : int
        The number of rows with positive weight.
    feature_names : list of str
    """

    method: str
    coefs: Floats
    intercepts: Floats
    df: Floats
    rss: Floats | None
    features: Features
    n: int
    fit_intercept: bool
    alphas: Floats | None = None
    gaps: Floats | None = None
    sizes: Indices | None = None
    optimal: NDArray[np.bool_] | None = None
    _refit: Callable[[float], "Path"] | None = field(default=None, kw_only=True)
    _full_model: Callable[[], tuple[float, int, float]] | None = field(default=None, kw_only=True)

    @classmethod
    def from_fits(
        cls,
        method: str,
        fits: Fits,
        batch: Batch,
        fit_intercept: bool,
        solve: Callable[[Floats], Fits] | None = None,
        **fields: Any,
    ) -> Self:
        """Make the path of a batch of one task. ``solve`` fits other penalties, (1, m), for :meth:`at`."""
        coefs, intercepts, data = fits.dense(batch.p)[0], fits.intercepts[0], batch.data
        if coefs.shape[1] == 1:
            coefs, intercepts = coefs[:, 0], intercepts[:, 0]
        rss = None
        if "rss" in fits.details:
            rss = fits.details["rss"][0]
        elif method != "logistic":
            rss = fits.errors(batch, trained=batch)[0] * (batch.response.weight[0] * batch.targets)

        marks = None if data is None else data.marks()

        def unchanged() -> Batch:
            if data is not None and not data.still_has(marks):
                raise ValueError("X or y has changed since this path was fitted, so it can't be solved again")
            return batch

        def refit(alpha: float) -> Path:
            assert solve is not None
            unchanged()
            return Path.from_fits(method, solve(np.array([[alpha]])), batch, fit_intercept)

        fields |= {plural: fits.details[name][0] for name, plural in _DETAILS.items() if name in fits.details}
        n = int(batch.counts[0])
        return cls(
            method, coefs, intercepts, fits.df[0], rss, batch.features, n, fit_intercept,
            _refit=refit if solve else None, _full_model=lambda: full_model(unchanged(), fit_intercept),
            **fields,
        )  # fmt: skip

    @property
    def feature_names(self) -> list[str]:
        """A name for each coefficient."""
        return self.features.labels

    def __len__(self) -> int:
        return len(self.coefs)

    def __getitem__(self, index: int) -> Model:
        arrays = {
            name: getattr(self, plural) for name, plural in (_DETAILS | {"rss": "rss", "df": "df"}).items()
        }
        entries = {name: values[index].item() for name, values in arrays.items() if values is not None}
        return Model(self.coefs[index].copy(), self.intercepts[index].copy(), self.features, **entries)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_refit": None, "_full_model": None}  # the training data stays behind

    def at(self, *, alpha: float | None = None, size: int | None = None) -> Model:
        """Give the model at one penalty, or of one size.

        A penalty that isn't on the path is solved exactly from the training data, which a path refers to
        until it is pickled. On a penalised path, ``size`` gives the least penalised model with so many
        non-zero coefficients.
        """
        if (alpha is None) == (size is None):
            raise ValueError("give either alpha or size")
        if alpha is None:
            counts = self.coefs.reshape(len(self), -1, self.features.count).any(axis=1).sum(axis=1)
            sizes = counts if self.sizes is None else self.sizes
            found = np.flatnonzero(sizes == check_count("size", size, 0))
            if not len(found):
                raise ValueError(
                    f"this path has no model of size {size}, only of {np.unique(sizes).tolist()}"
                )
            return self[found[-1]]
        if self.alphas is None:
            raise ValueError("this path has no penalties: give size")
        found = np.flatnonzero(np.isclose(self.alphas, check_number("alpha", alpha), 1e-13, 0))
        if len(found):
            return self[found[0]]
        if self._refit is None:
            raise ValueError(
                f"alpha={alpha} isn't in path.alphas, and a stored path has no data to solve it from"
            )
        with use_threads():
            return self._refit(float(alpha))[0]

    def criterion(self, name: str, noise_variance: float | None = None) -> Floats:
        """Score every model by a criterion, as :meth:`select` does: infinity where it can't judge."""
        criterion, rss = self._criterion(name, noise_variance)
        return criterion(rss, self.df, rss.max())

    def select(self, criterion: str, noise_variance: float | None = None) -> Model:
        """Give the model that is best by an information criterion.

        Parameters
        ----------
        criterion : {"aic", "aicc", "bic", "ebic", "cp", "gcv"}
            When p nears or passes n, models large enough to fit pure noise are left out, and a criterion
            that is still falling at that limit raises ``ValueError``.
        noise_variance : float, optional
            For ``"cp"``, which otherwise estimates it from least squares on all the columns.

        Examples
        --------
        >>> import numpy as np, fastreg as fr
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(200, 8))
        >>> path = fr.subset_path(X, X[:, 2] - X[:, 5] + rng.normal(size=200))
        >>> path.select("bic").support
        array([2, 5])
        """
        measure, rss = self._criterion(criterion, noise_variance)
        return self[int(measure.choose(rss, self.df))]

    def _criterion(self, name: str, noise_variance: float | None) -> tuple[Criterion, Floats]:
        if self.rss is None:
            raise ValueError("these criteria need a least-squares path: use tune for a classifier")
        if np.isnan(self.df).any():
            raise ValueError("this path was solved iteratively, without degrees of freedom: use tune")
        rss, p = self.rss / self.intercepts[0].size, self.features.count
        if name == "cp" and noise_variance is None:
            if self.df[-1] == p:
                full = self.rss[-1], p, self.rss.max()
            elif self._full_model is None:
                raise ValueError("a stored path has no data to estimate the noise from: give noise_variance")
            else:
                with use_threads():
                    full = self._full_model()
            pooled = residual_variance(full[0], full[1], self.n, self.fit_intercept, full[2])
            noise_variance = pooled / self.intercepts[0].size
        return Criterion(name, self.n, p, self.fit_intercept, noise_variance, self.method != "ridge"), rss

    def predict(self, X: Any) -> Floats:
        """Give every model's linear prediction for each row of X, (rows, models)."""
        with use_threads():
            return linear_scores(X, self.coefs, self.intercepts, self.features, "this path")

    def to_frame(self) -> "pd.DataFrame":
        """Give a row for each model (and output): its penalty or size, its fit, and its coefficients."""
        facts = {
            name: getattr(self, plural) for name, plural in (_DETAILS | {"df": "df", "rss": "rss"}).items()
        }
        outputs = self.intercepts[0].size
        facts = {name: np.repeat(values, outputs) for name, values in facts.items() if values is not None}
        facts |= {"output": np.tile(np.arange(outputs), len(self))} if outputs > 1 else {}
        values = np.column_stack([self.intercepts.ravel(), self.coefs.reshape(-1, self.features.count)])
        frame = table(values, columns=["(Intercept)", *self.feature_names])
        for position, (name, column) in enumerate(facts.items()):
            frame.insert(position, name, column, allow_duplicates=True)
        return frame

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each coefficient along the path, and return the axes."""
        from fastreg.plot.paths import draw_coefficients

        return draw_coefficients(self.coefs, self.feature_names, self.alphas, self.sizes, ax)

    def __repr__(self) -> str:
        facts = [self.method, f"{len(self)} models", f"{self.features.count} features"]
        if self.alphas is not None:
            facts.append(f"alpha {self.alphas[0]:.3g} to {self.alphas[-1]:.3g}")
        if self.gaps is not None:
            facts.append(f"worst gap {self.gaps.max():.0e}")
        if self.optimal is not None:
            facts.append(f"{self.optimal.sum()} proven best")
        return f"{type(self).__name__}({', '.join(facts)})"


_DETAILS = {"alpha": "alphas", "size": "sizes", "gap": "gaps", "optimal": "optimal"}
