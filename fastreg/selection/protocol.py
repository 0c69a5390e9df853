"""What tuning and simulation ask of an estimator, in order to fit whole grids and batches at once."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from fastreg.design.batch import Batch
from fastreg.design.data import Response
from fastreg.design.features import UNPENALISED, Coding, Features
from fastreg.design.limits import Floats
from fastreg.design.moments import check_input
from fastreg.fits import Fits, Loss, squared_error

Values = Mapping[str, NDArray[Any]]  # path parameter -> (tasks, models)
SQUARED_SCORINGS = (None, "mse", "neg_mean_squared_error")


class PathMethod(ABC):
    """An estimator that fits many settings to many training sets in one call."""

    _response: ClassVar[Response] = "number"
    _path_parameters: ClassVar[tuple[str, ...]] = ()  # numeric parameters that may vary within one `_solve`
    _losses: ClassVar[Mapping[str | None, Loss]] = dict.fromkeys(
        SQUARED_SCORINGS, squared_error
    )  # the values of `scoring` that need no scikit-learn scorer
    n_jobs: int | None

    @abstractmethod
    def _solve(self, batch: Batch, values: Values) -> Fits:
        """Check the parameters, and fit a model for each column of ``values``: just one if it is empty."""

    @abstractmethod
    def _adopt(self, fits: Fits, features: Features, batch: Batch) -> None:
        """Take from the one model of ``fits`` as much as ``predict`` needs."""

    def _store(self, fits: Fits, batch: Batch) -> None:
        """Set every fitted attribute from the one model of ``fits``, which was fitted on ``batch``."""
        self._adopt(fits, batch.features, batch)

    def _coding(self) -> Coding:
        """Say how factors are to be encoded."""
        return UNPENALISED

    def _works_from_moments(self) -> bool:
        """Tell whether ``_solve`` can do without the rows."""
        return self._response != "classes"

    def _default_grid(self) -> dict[str, Any]:
        """Give the grid to use where the caller gives none. See ``Candidates``."""
        return {}

    def _auto_values(self, name: str, batch: Batch, count: int) -> NDArray[Any]:
        """Choose about ``count`` values of a path parameter for each task, the simplest model first."""
        raise TypeError(f"grid[{name!r}] must be a list of values, got {count}")

    def _leave_one_out(self, batch: Batch, values: Values) -> Floats | None:
        """Give each row's leave-one-out loss, (tasks, models, rows), where a closed form is exact."""
        return None

    def _read(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, by_moments: bool = False
    ) -> Batch:
        """Check training data, as ``check_input`` does."""
        return check_input(X, y, sample_weight, self._response, self._coding(), groups, by_moments)

    def _with(self, settings: Mapping[str, Any]) -> Self:
        """Make a light copy with other parameter values, to solve with."""
        twin = copy(self)
        vars(twin).update(settings)
        return twin

    def _along(self, name: str, batch: Batch, values: Values) -> NDArray[Any]:
        """Give a path parameter for each task and model, from ``values`` or else from the estimator."""
        if name in values:
            return values[name]
        own = np.asarray(getattr(self, name))
        if own.ndim:
            raise TypeError(f"{name} must be one value, got {getattr(self, name)!r}")
        return np.full(next((given.shape for given in values.values()), (batch.tasks, 1)), own)
