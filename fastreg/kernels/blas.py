"""The BLAS and LAPACK routines that kernels may call, with Fortran's arguments and column-major order.

A C-ordered matrix is its own transpose to Fortran, so its lower triangle is ``UPPER`` here. A block of a
matrix is passed as the view that starts at its corner, ``a[i, j:]``, with the leading dimension
``a.shape[1]``.
"""

from fastreg.kernels.runtime.language import Routine

PLAIN, TRANSPOSED = ord("N"), ord("T")
UPPER, LOWER = ord("U"), ord("L")
LEFT = ord("L")

dgemm = Routine("blas", "dgemm", "cciiidDiDidDi")
dgemv = Routine("blas", "dgemv", "ciidDiDidDi")
dsyrk = Routine("blas", "dsyrk", "cciidDidDi")
ssyrk = Routine("blas", "ssyrk", "cciisSisSi")
dtrmm = Routine("blas", "dtrmm", "cccciidDiDi")
dtrsm = Routine("blas", "dtrsm", "cccciidDiDi")
dtrsv = Routine("blas", "dtrsv", "ccciDiDi")
dpotrf = Routine("lapack", "dpotrf", "ciDi")
dpotri = Routine("lapack", "dpotri", "ciDi")
dtpqrt = Routine("lapack", "dtpqrt", "iiiiDiDiDiD")
dtrtri = Routine("lapack", "dtrtri", "cciDi")
