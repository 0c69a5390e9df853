"""Test many residuals against every column of X in one float32 product.

The scan only screens. A column within the product's rounding error of its bound counts as a violator, and
joins the working set, where it is treated in float64.
"""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastreg.kernels.columns import Matrix
from fastreg.kernels.linalg import fill
from fastreg.kernels.runtime.language import (
    Array,
    Ints,
    Mat,
    OutIntMat,
    OutInts,
    OutMat,
    OutVec,
    Vec,
    kernel,
    parallel_kernel,
    prange,
    prefetch,
)

Singles = Annotated[NDArray[np.float32], Array("float32", 1, True)]
SingleMat = Annotated[NDArray[np.float32], Array("float32", 2, True)]
SingleCube = Annotated[NDArray[np.float32], Array("float32", 3, True)]

TILE = 272  # columns: an odd number of cache lines
PAIRS = 8  # of residuals, whose products with a tile stay in the first-level cache
VIOLATOR = 1e3  # added to the score of a column that violates optimality


class Sketch(NamedTuple):
    """``(X - origins) * scales`` in float32: (n, TILE) tiles, slab by slab, or a CSC array's values."""

    values: Singles
    origins: Mat  # (slabs, p), 0 for sparse X
    scales: Vec  # (p,)
    squares: OutMat  # (slabs, p), each column's sum of squares


@kernel
def sketch_tile(X: Matrix, sketch: Sketch, slab: int, start: int, out: Singles) -> None:
    """Fill the tile of a slab that begins at column ``start``."""
    origins, scales = sketch.origins[slab, start:], sketch.scales[start:]
    squares, corner = sketch.squares[slab, start : min(start + TILE, X.p)], slab * X.n * X.row_step
    fill(squares, 0.0)
    if len(squares) < TILE and not len(X.starts):
        for entry in range(X.n * TILE):
            out[entry] = 0.0
    if len(X.starts):
        for j in range(len(squares)):
            for entry in range(X.starts[start + j], X.starts[start + j + 1]):
                value = X.values[entry] * scales[j]
                sketch.values[entry] = value
                squares[j] += value * value
    elif X.column_step == 1:
        for i in range(X.n):
            source, row = X.values[corner + i * X.row_step + start :], out[i * TILE :]
            ahead = X.values[corner + min(i + 2, X.n - 1) * X.row_step + start :]
            for line in range(len(squares) // 8):
                prefetch(ahead[8 * line :])
            for j in range(len(squares)):
                value = (source[j] - origins[j]) * scales[j]
                row[j] = value
                squares[j] += value * value
    else:
        for j in range(len(squares)):
            source, origin, scale = X.values[corner + (start + j) * X.column_step :], origins[j], scales[j]
            total = 0.0
            for i in range(X.n):
                value = (source[i] - origin) * scale
                out[i * TILE + j] = value
                total += value * value
            squares[j] = total


@parallel_kernel
def make_sketch(X: Matrix, sketch: Sketch) -> None:
    """Fill the sketch of a contiguous or sparse X."""
    tiles, size = (X.p + TILE - 1) // TILE, 0 if len(X.starts) else X.n * TILE
    for job in prange(len(sketch.squares) * tiles):
        sketch_tile(X, sketch, job // tiles, job % tiles * TILE, sketch.values[job * size :])


class Scan(NamedTuple):
    """Residuals to test. Task t has the rows ``starts[t]`` up to ``starts[t + 1]``."""

    residuals: (
        SingleMat  # (rows + 1, n + 3), weighted, of unit length, padded with 0; transposed for sparse X
    )
    starts: Ints
    slabs: Ints  # of each group of tasks; the groups are of one size
    lengths: Vec  # (rows,) of the residuals before scaling
    alphas: Vec  # (rows,)
    margins: Mat  # (slabs, p) bounds on the rounding error of a product with the sketch
    inverses: Mat  # (tasks, p): 1 / (l1 * the sketch's scale), and 0 for the columns to pass over
    ahead: Vec  # (tasks,) the penalty to forecast for
    positive: bool


@kernel
def multiply_dense(tile: Singles, n: int, residuals: SingleMat, rows: int, out: SingleMat) -> None:
    """Multiply the first residuals by a tile. BLAS would spend most of its time packing the tile."""
    pairs = (rows + 1) // 2
    share = (
        TILE // 4 // max(min(pairs, PAIRS), 1) + 1
    )  # each pair asks memory for so many lines of later rows
    for row in range(2 * pairs):
        for j in range(TILE):
            out[row, j] = 0.0
    for run in range((pairs + PAIRS - 1) // PAIRS):
        for group in range((n + 3) // 4):
            i = 4 * group  # past the last row of X the residuals are 0
            a, b = tile[i * TILE :], tile[min(i + 1, n - 1) * TILE :]
            c, d = tile[min(i + 2, n - 1) * TILE :], tile[min(i + 3, n - 1) * TILE :]
            ahead, line = tile[min(i + 8, n - 1) * TILE :], 0
            for pair in range(run * PAIRS, min((run + 1) * PAIRS, pairs)):
                for _ in range(share if run == 0 and i + 12 <= n else 0):
                    prefetch(ahead[min(16 * line, 4 * TILE - 1) :])
                    line += 1
                r, s, sums = residuals[2 * pair, i:], residuals[2 * pair + 1, i:], out[2 * pair]
                ra, rb, rc, rd, sa, sb, sc, sd = r[0], r[1], r[2], r[3], s[0], s[1], s[2], s[3]
                others = out[2 * pair + 1]
                for j in range(TILE):
                    xa, xb, xc, xd = a[j], b[j], c[j], d[j]
                    sums[j] = sums[j] + ra * xa + rb * xb + rc * xc + rd * xd
                    others[j] = others[j] + sa * xa + sb * xb + sc * xc + sd * xd


@kernel
def multiply_sparse(X: Matrix, values: Singles, start: int, residuals: SingleMat, out: SingleMat) -> None:
    """Multiply transposed residuals by the tile of columns from ``start`` on. The last row is scratch."""
    rows = len(out) - 1
    for part in range((rows + TILE - 1) // TILE):
        sums = out[rows, : min(TILE, rows - part * TILE)]
        for j in range(min(TILE, X.p - start)):
            for row in range(len(sums)):
                sums[row] = 0.0
            for entry in range(X.starts[start + j], X.starts[start + j + 1]):
                value, source = values[entry], residuals[X.rows[entry], part * TILE :]
                for row in range(len(sums)):
                    sums[row] += value * source[row]
            for row in range(len(sums)):
                out[part * TILE + row, j] = sums[row]


@kernel
def score_columns(
    scan: Scan,
    task: int,
    margins: Vec,
    inverses: Vec,
    products: SingleMat,
    scores: OutVec,
    violations: OutVec,
) -> None:
    """Score one task's tile of columns by their largest gradient over its bound, now and as forecast."""
    first, last, mirror = scan.starts[task], len(products) - 1, 0.0 if scan.positive else -1.0
    fill(scores, 0.0)
    for row in range(last + 1):
        product, scale, count = products[row], scan.lengths[first + row] / scan.alphas[first + row], 0
        for j in range(len(scores)):
            ratio = (max(float(product[j]), mirror * product[j]) + margins[j]) * inverses[j] * scale
            count += ratio > 1.0
            scores[j] = max(scores[j], ratio)
        violations[first + row] += count
    # Between kinks a gradient is linear in the penalty.
    before, ahead = last // 2, scan.ahead[task]
    gap = scan.alphas[first + before] - scan.alphas[first + last]
    reach = (scan.alphas[first + last] - ahead) / gap if gap > 0.0 else 0.0
    now, now_weight = products[last], (1.0 + reach) * scan.lengths[first + last] / ahead
    earlier, earlier_weight = products[before], reach * scan.lengths[first + before] / ahead
    for j in range(len(scores)):
        forecast = now_weight * now[j] - earlier_weight * earlier[j]
        ratio = min(max(forecast, mirror * forecast) * inverses[j], VIOLATOR)
        scores[j] = scores[j] + VIOLATOR if scores[j] > 1.0 else max(scores[j], ratio)


@kernel
def scan_share(
    X: Matrix,
    values: Singles,
    scan: Scan,
    scores: OutMat,
    violations: OutMat,
    scratch: SingleCube,
    worker: int,
) -> None:
    """Do one worker's share of ``scan_columns``."""
    own, width, size = scratch[worker], scratch.shape[2], len(scan.ahead) // len(scan.slabs)
    tiles = (X.p + width - 1) // width
    jobs = len(scan.slabs) * tiles
    for job in range(jobs * worker // len(scratch), jobs * (worker + 1) // len(scratch)):
        group, start = job // tiles, job % tiles * width
        first, margins = scan.starts[group * size], scan.margins[scan.slabs[group], start:]
        rows = scan.starts[(group + 1) * size] - first
        if len(X.starts):
            multiply_sparse(X, values, start, scan.residuals, own[: rows + 1])
        else:
            tile = values[(scan.slabs[group] * tiles * TILE + start) * X.n :]
            multiply_dense(tile, X.n, scan.residuals[first:], rows, own)
        for task in range(group * size, (group + 1) * size):
            if scan.starts[task] < scan.starts[task + 1]:
                products = own[scan.starts[task] - first : scan.starts[task + 1] - first]
                out = scores[task, start : min(start + width, X.p)]
                score_columns(
                    scan, task, margins, scan.inverses[task, start:], products, out, violations[worker]
                )


@parallel_kernel
def scan_columns(
    X: Matrix, values: Singles, scan: Scan, scores: OutMat, violations: OutMat, scratch: SingleCube
) -> None:
    """Count each residual's violators, and score each task's columns: those near 1 are about to enter.

    ``scratch`` is (workers, 1 + a group's rows, TILE). Each worker counts in its row of ``violations``.
    """
    for worker in prange(len(scratch)):
        scan_share(X, values, scan, scores, violations, scratch, worker)


@kernel
def choose_columns(scores: Mat, floor: float, counts: OutInts, chosen: OutIntMat) -> None:
    """List each task's best columns among those that score above ``floor``.

    ``counts`` comes in as the most to take, and leaves as the number taken.
    """
    for task in range(len(scores)):
        own, heap, room, size, bar = scores[task], chosen[task], counts[task], 0, floor
        for j in range(len(own) if room else 0):
            if not own[j] > bar:
                continue
            place = size if size < room else 0  # the heap has its worst column on top
            while place > 0 and own[heap[(place - 1) // 2]] > own[j]:
                heap[place] = heap[(place - 1) // 2]
                place = (place - 1) // 2
            while size == room and 2 * place + 1 < size:
                child = 2 * place + 1
                child += child + 1 < size and own[heap[child + 1]] < own[heap[child]]
                if own[heap[child]] >= own[j]:
                    break
                heap[place] = heap[child]
                place = child
            heap[place], size = j, min(size + 1, room)
            if size == room:
                bar = own[heap[0]]
        counts[task] = size
