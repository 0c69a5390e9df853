"""Profile the columns of row-major data, to scale the steps of first-order methods."""

from fastreg.kernels.runtime.language import Mat, OutCube, OutMat, Vec, kernel, parallel_kernel, prange
from fastreg.kernels.updates import Rows

SHARE, COUNT, ORIGIN, OFFSET, SQUARE = range(5)


@kernel
def profile_task(X: Rows, first: int, weights: Vec, stride: int, out: OutMat) -> None:
    """Do one task of ``profile``, whose slab begins at row ``first``."""
    seen, total = 0, 0.0
    for i in range(X.n):
        seen += weights[i] > 0.0
        if weights[i] == 0.0 or (seen - 1) % stride:
            continue
        weight, start, end = weights[i], (first + i) * X.p, (first + i + 1) * X.p
        if len(X.starts):
            start, end = X.starts[i], X.starts[i + 1]
        total += weight
        for entry in range(start, end):
            x, own = X.values[entry], out[int(X.columns[entry]) if len(X.starts) else entry - start]
            if x != 0.0:
                own[ORIGIN] = own[ORIGIN] if own[COUNT] else x
                own[SHARE] += weight
                own[COUNT] += 1.0
                own[OFFSET] += weight * (x - own[ORIGIN])
                own[SQUARE] += weight * (x - own[ORIGIN]) * (x - own[ORIGIN])
    for j in range(X.p):
        own = out[j]
        if own[COUNT]:
            own[OFFSET] /= own[SHARE]
            own[SQUARE] = max(own[SQUARE] / own[SHARE] - own[OFFSET] * own[OFFSET], 0.0)
            own[SHARE] = 1.0 if own[COUNT] == (seen + stride - 1) // stride else own[SHARE] / total


@parallel_kernel
def profile(X: Rows, weights: Mat, slabs: int, stride: int, out: OutCube) -> None:
    """Describe each column's non-zero entries in every stride-th row of each task.

    ``out``, (tasks, p, 5), starts at zero. It gets their share of the weight, their count, their mean as the
    first of them plus an offset, and their variance.
    """
    for task in prange(weights.shape[0]):
        profile_task(X, task // (weights.shape[0] // slabs) * X.n, weights[task], stride, out[task])
