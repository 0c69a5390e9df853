"""Vector operations, and matrix products split into blocks."""

from typing import NamedTuple

from fastreg.kernels.blas import PLAIN, TRANSPOSED, dgemm, dgemv
from fastreg.kernels.runtime.language import (
    Cube,
    Mat,
    OutCube,
    OutMat,
    OutVec,
    Vec,
    kernel,
    parallel_kernel,
    prange,
)

EPS = 2.0**-52


@kernel
def dot(a: Vec, b: Vec) -> float:
    """Return ``a @ b[:len(a)]``."""
    total = 0.0
    for i in range(a.shape[0]):
        total += a[i] * b[i]
    return total


@kernel
def axpy(scale: float, x: Vec, out: OutVec) -> None:
    """Add ``scale * x`` to the start of ``out``."""
    for i in range(x.shape[0]):
        out[i] += scale * x[i]


@kernel
def copy(x: Vec, out: OutVec) -> None:
    """Copy ``x`` to the start of ``out``."""
    for i in range(x.shape[0]):
        out[i] = x[i]


@kernel
def fill(out: OutVec, value: float) -> None:
    """Set every entry of ``out``."""
    for i in range(out.shape[0]):
        out[i] = value


class Tiling(NamedTuple):
    """Which factors of a product are stored transposed, and how its result is cut into tiles."""

    left_transposed: bool
    right_transposed: bool
    down: int
    across: int


@kernel
def multiply_tile(left: Mat, right: Mat, out: OutMat, tiling: Tiling, tile: int) -> None:
    """Compute one tile of ``out = left @ right``."""
    i, j = tile // tiling.across, tile % tiling.across
    top, start = out.shape[0] * i // tiling.down, out.shape[1] * j // tiling.across
    height = out.shape[0] * (i + 1) // tiling.down - top
    width = out.shape[1] * (j + 1) // tiling.across - start
    a = left[0, top:] if tiling.left_transposed else left[top, 0:]
    b = right[start, 0:] if tiling.right_transposed else right[0, start:]
    depth = left.shape[0] if tiling.left_transposed else left.shape[1]
    if out.shape[1] == 1 and tiling.left_transposed:  # dgemm would copy the matrix first
        dgemv(PLAIN, height, depth, 1.0, a, left.shape[1], b, 1, 0.0, out[top], 1)
        return
    if out.shape[1] == 1:
        dgemv(TRANSPOSED, depth, height, 1.0, a, left.shape[1], b, 1, 0.0, out[top], 1)
        return
    dgemm(
        TRANSPOSED if tiling.right_transposed else PLAIN, TRANSPOSED if tiling.left_transposed else PLAIN,
        width, height, depth, 1.0, b, right.shape[1], a, left.shape[1], 0.0, out[top, start:], out.shape[1],
    )  # fmt: skip


@parallel_kernel
def multiply(left: Cube, right: Cube, out: OutCube, tiling: Tiling) -> None:
    """Compute ``out[t] = left[t] @ right[t]``. A stack of one matrix serves every t."""
    tiles = tiling.down * tiling.across
    for job in prange(out.shape[0] * tiles):
        multiply_tile(
            left[job // tiles % left.shape[0]],
            right[job // tiles % right.shape[0]],
            out[job // tiles],
            tiling,
            job % tiles,
        )
