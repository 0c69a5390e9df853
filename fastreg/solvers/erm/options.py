"""The checked options of an ERM fit, and what a fit gives back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from fastreg.design.batch import Batch
from fastreg.design.limits import Floats, check_choice, check_count, check_flag, check_number, check_seed
from fastreg.kernels.losses import HINGE, LOGISTIC, PERCEPTRON, SQUARED
from fastreg.kernels.updates import ADAPTIVE, CONSTANT, INVERSE, INVERSE_SQRT

LOSSES = {
    "squared": SQUARED,
    "logistic": LOGISTIC,
    "hinge": HINGE,
    "perceptron": PERCEPTRON,
}
SCHEDULES = {
    "constant": CONSTANT,
    "inverse_sqrt": INVERSE_SQRT,
    "inverse": INVERSE,
    "adaptive": ADAPTIVE,
}
SOLVERS = "gd", "sgd", "adam", "adamw", "newton"
# What a solver has no use for, and the value that stands for leaving it out.
_UNUSED: dict[str, dict[str, Any]] = {
    "gd": {"batch_size": None},
    "sgd": {},
    "adam": {"momentum": 0},
    "adamw": {"momentum": 0},
    "newton": {
        "batch_size": None,
        "momentum": 0,
        "step_size": None,
        "schedule": "auto",
        "early_stopping": False,
    },
}


@dataclass(frozen=True, eq=False)
class ErmOptions:
    """Checked options, with every default filled in but the step size."""

    factors: Floats
    loss: str
    solver: str
    l1_ratio: float
    fit_intercept: bool
    standardize: bool
    class_weight: Any
    step_size: float | None
    schedule: str
    batch_size: int  # 0 is all the rows
    momentum: float  # or Adam's beta_1
    beta_2: float
    epsilon: float
    max_iter: int
    tol: float | None
    patience: int
    held_share: float  # 0 without early stopping
    shuffle: bool
    seed: int

    @property
    def by_gradient(self) -> bool:
        """Whether ``tol`` bounds the gradient, and not the change of the objective."""
        return self.solver in ("gd", "newton") and self.loss in ("squared", "logistic")

    @classmethod
    def check(cls, batch: Batch, loss: str, given: Mapping[str, Any]) -> Self:
        """Check an estimator's parameters."""
        solver, smooth, perceptron = given["solver"], loss in ("squared", "logistic"), loss == "perceptron"
        check_choice("solver", solver, SOLVERS)
        check_choice("schedule", given["schedule"], ("auto", *SCHEDULES))
        if solver == "newton" and not smooth:
            raise ValueError(
                f"solver='newton' can't minimise the {loss} loss: it is piecewise linear, so its Hessian is "
                "zero wherever it exists. Use 'sgd' or 'gd', or loss='logistic'."
            )
        for name, default in _UNUSED[solver].items():
            if given[name] != default:
                raise ValueError(f"solver={solver!r} has no use for {name}: leave it at {default!r}")
        steady = perceptron or (smooth and solver in ("gd", "newton"))
        if given["schedule"] == "adaptive" and steady:
            raise ValueError(
                f"schedule='adaptive' cuts the step when the objective stalls, which is no sign of noise for "
                f"the {loss} loss with solver={solver!r}: choose another schedule"
            )
        adam, tol = solver.startswith("adam"), given["tol"]
        if isinstance(tol, str) and tol == "auto":
            tol = 1e-10 if solver == "newton" else 1e-8 if steady else 1e-4
        size, limit, step = given["batch_size"], given["max_iter"], given["step_size"]
        held = check_number("validation_fraction", given["validation_fraction"], 0, 1, strict=True)
        return cls(
            batch.features.penalty_factors(given["penalty_factor"], given["include"]),
            loss,
            solver,
            check_number("l1_ratio", given["l1_ratio"], 0, 1),
            check_flag("fit_intercept", given["fit_intercept"]),
            check_flag("standardize", given["standardize"]),
            given.get("class_weight"),
            None if step is None else check_number("step_size", step, strict=True),
            ("constant" if steady else "adaptive") if given["schedule"] == "auto" else given["schedule"],
            (32 if adam else int(solver == "sgd")) if size is None else check_count("batch_size", size),
            _fraction("beta_1" if adam else "momentum", given),
            _fraction("beta_2", given),
            check_number("epsilon", given["epsilon"], strict=True),
            _limit(solver, perceptron, 400 if steady else int(batch.counts.min()))
            if limit is None
            else check_count("max_iter", limit),
            None if tol is None else check_number("tol", tol),
            check_count("n_iter_no_change", given["n_iter_no_change"]),
            held * check_flag("early_stopping", given["early_stopping"]),
            check_flag("shuffle", given["shuffle"]),
            check_seed(given["random_state"]),
        )


def _limit(solver: str, perceptron: bool, rows: int) -> int:
    """Give the default ``max_iter``. An objective takes more epochs to settle where they are short."""
    return 100 if solver == "newton" else 1000 if perceptron else max(10_000, 4_000_000 // rows)


def _fraction(name: str, given: Mapping[str, Any]) -> float:
    if check_number(name, given[name], 0, 1) == 1:
        raise ValueError(f"{name} must be below 1")
    return float(given[name])


@dataclass(frozen=True, eq=False)
class Descent:
    """Where runs ended. Each array begins with the axes (tasks, models, outputs)."""

    coefs: Floats  # (..., p + 1), in the caller's units, with the intercept last
    steps: Floats
    converged: Any
    separable: Any
    history: Floats  # (..., 2, entries): the objective and the validation loss, NaN after a run's end
    memory: dict[str, Any] | None = None  # what `partial_fit` needs to go on
