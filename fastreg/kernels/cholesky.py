"""Solve with, and update, an upper Cholesky factor R held in the leading rows and columns of a matrix."""

from math import sqrt

from fastreg.kernels.blas import LEFT, LOWER, PLAIN, dtrsm
from fastreg.kernels.linalg import copy, dot
from fastreg.kernels.runtime.language import Mat, OutMat, OutVec, inline_kernel, kernel


@inline_kernel
def eliminate(R: Mat, top: int, x: OutVec) -> None:
    """Solve for four entries of x from ``top`` on, or as many as are left, and take them out of the rest."""
    k = len(x)
    for i in range(top, min(top + 4, k)):
        for j in range(top, i):
            x[i] -= R[j, i] * x[j]
        x[i] /= R[i, i]
    if top + 4 < k:
        a, b, c, d = R[top, top + 4 :], R[top + 1, top + 4 :], R[top + 2, top + 4 :], R[top + 3, top + 4 :]
        xa, xb, xc, xd, rest = x[top], x[top + 1], x[top + 2], x[top + 3], x[top + 4 :]
        for j in range(len(rest)):
            rest[j] -= (xa * a[j] + xb * b[j]) + (xc * c[j] + xd * d[j])


@kernel
def forward(R: Mat, x: OutVec) -> None:
    """Overwrite x with the solution of ``R.T @ z = x``."""
    for group in range((len(x) + 3) // 4):
        eliminate(R, 4 * group, x)


@kernel
def forward_rows(R: Mat, k: int, rows: OutMat) -> None:
    """Apply ``forward`` to the first k entries of each row. BLAS repays its copy of R only for many rows."""
    if len(rows) > 20 and k > 40:
        dtrsm(LEFT, LOWER, PLAIN, PLAIN, k, len(rows), 1.0, R, R.shape[1], rows, rows.shape[1])
    else:
        for group in range((k + 3) // 4):
            for row in range(len(rows)):
                eliminate(R, 4 * group, rows[row, :k])


@kernel
def backward(R: Mat, x: OutVec) -> None:
    """Overwrite x with the solution of ``R @ w = x``."""
    k = len(x)
    for group in range(k // 4):  # four rows at a time share the loads of x, and keep memory busy
        top = k - 4 * group - 4
        known = x[top + 4 :]
        a, b, c, d = R[top, top + 4 :], R[top + 1, top + 4 :], R[top + 2, top + 4 :], R[top + 3, top + 4 :]
        sum_a, sum_b, sum_c, sum_d = 0.0, 0.0, 0.0, 0.0
        for j in range(len(known)):
            sum_a += a[j] * known[j]
            sum_b += b[j] * known[j]
            sum_c += c[j] * known[j]
            sum_d += d[j] * known[j]
        block, a, b, c = x[top:], R[top, top:], R[top + 1, top:], R[top + 2, top:]
        block[3] = (block[3] - sum_d) / R[top + 3, top + 3]
        block[2] = (block[2] - sum_c - c[3] * block[3]) / c[2]
        block[1] = (block[1] - sum_b - b[3] * block[3] - b[2] * block[2]) / b[1]
        block[0] = (block[0] - sum_a - a[3] * block[3] - a[2] * block[2] - a[1] * block[1]) / a[0]
    for i in range(k % 4 - 1, -1, -1):
        x[i] = (x[i] - dot(R[i, i + 1 : k], x[i + 1 :])) / R[i, i]


@kernel
def delete_column(R: OutMat, column: int, z: OutVec, spare: OutVec) -> None:
    """Remove a column from a factor of order ``len(z)`` by Givens rotations, which z undergoes too.

    So if z solved ``R.T @ z = r``, all but its last entry solve the same for r without that entry.
    """
    k = len(z)
    for i in range(column):
        row = R[i, column:k]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    carried = spare[:k]  # the row that is being rotated out, in the old numbering
    copy(R[column, column:k], carried[column:])
    for i in range(column + 1, k):
        radius = sqrt(carried[i] * carried[i] + R[i, i] * R[i, i])
        cosine, sine = carried[i] / radius, R[i, i] / radius
        out, above, below = R[i - 1, i - 1 : k - 1], carried[i:], R[i, i:k]
        for j in range(len(out)):
            a, b = above[j], below[j]
            out[j], above[j] = cosine * a + sine * b, cosine * b - sine * a
        a, b = z[i - 1], z[i]
        z[i - 1], z[i] = cosine * a + sine * b, cosine * b - sine * a
