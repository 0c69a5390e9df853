"""Ridge regression. The normal equations serve while they keep their digits, and a square root after that."""

from fastreg.solvers.ridge.options import RidgeOptions
from fastreg.solvers.ridge.path import ridge_path
from fastreg.solvers.ridge.solve import solve_ridge

__all__ = ["RidgeOptions", "ridge_path", "solve_ridge"]
