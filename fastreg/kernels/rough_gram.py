"""A Gram matrix in float32, which takes half the time and serves to refine a solution from."""

from fastreg.kernels.blas import PLAIN, UPPER, ssyrk
from fastreg.kernels.columns import Matrix
from fastreg.kernels.ridge_rows import load_row
from fastreg.kernels.runtime.language import Mat, OutMat, OutVec, Vec, kernel, parallel_kernel, prange
from fastreg.kernels.scan import SingleCube, SingleMat


@kernel
def add_lane(
    X: Matrix, roots: Vec, units: Mat, first: int, stop: int, row: OutVec, block: SingleMat, out: SingleMat
) -> None:
    """Do rows ``first:stop`` of ``add_rough_gram``."""
    scales = units[1]
    while first < stop:
        count = min(len(block), stop - first)
        for i in range(count):
            load_row(X, first + i, 0, units[0], row)
            own, root = block[i], roots[first + i]
            for j in range(X.p):
                own[j] = row[j] * scales[j] * root
        ssyrk(UPPER, PLAIN, X.p, count, 1.0, block, X.p, 1.0, out, X.p)
        first += count


@parallel_kernel
def add_rough_gram(
    X: Matrix,
    roots: Vec,
    units: Mat,
    first: int,
    stop: int,
    rows: OutMat,
    blocks: SingleCube,
    out: SingleCube,
) -> None:
    """Add some rows of ``(X - units[0]) * units[1]``, times ``roots``, to each lane's lower triangle."""
    size, lanes = stop - first, len(out)
    for lane in prange(lanes):
        add_lane(
            X, roots, units, first + size * lane // lanes, first + size * (lane + 1) // lanes, rows[lane],
            blocks[lane], out[lane],
        )  # fmt: skip
