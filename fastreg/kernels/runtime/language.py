"""The vocabulary of kernel sources: array types, decorators, ``prange`` and Fortran routines.

A kernel is an annotated function over C-contiguous arrays, scalars and ``NamedTuple`` records of those.
It allocates nothing, raises nothing, and returns a scalar or nothing. ARCHITECTURE.md lists the subset
of Python that it may use.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import update_wrapper
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray

from fastreg.kernels.runtime import loader

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Array:
    """The machine type of a C-contiguous array."""

    dtype: str
    ndim: int
    writable: bool = False


Vec = Annotated[NDArray[np.float64], Array("float64", 1)]
Mat = Annotated[NDArray[np.float64], Array("float64", 2)]
Cube = Annotated[NDArray[np.float64], Array("float64", 3)]
OutVec = Annotated[NDArray[np.float64], Array("float64", 1, True)]
OutMat = Annotated[NDArray[np.float64], Array("float64", 2, True)]
OutCube = Annotated[NDArray[np.float64], Array("float64", 3, True)]
Ints = Annotated[NDArray[np.int64], Array("int64", 1)]
IntMat = Annotated[NDArray[np.int64], Array("int64", 2)]
OutInts = Annotated[NDArray[np.int64], Array("int64", 1, True)]
OutIntMat = Annotated[NDArray[np.int64], Array("int64", 2, True)]


def prange(count: int) -> range:
    """Mark the loop whose turns run on threads. Its body is one call to a serial kernel."""
    return range(count)


class Kernel(Generic[P, R]):
    """A kernel source. Calling it runs the compiled form of the backend in use."""

    def __init__(self, source: Callable[P, R], parallel: bool, inline: bool = False) -> None:
        self.source = source
        self.parallel = parallel
        self.inline = inline
        self.compiled: dict[tuple[str, bool], Callable[..., Any]] = {}
        update_wrapper(self, source)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return loader.run(self, args)


def kernel(source: Callable[P, R]) -> Kernel[P, R]:
    """Declare a serial kernel, which Python and other kernels may call."""
    return Kernel(source, parallel=False)


def inline_kernel(source: Callable[P, R]) -> Kernel[P, R]:
    """Declare a serial kernel to compile into its callers: a call would copy every field of a record."""
    return Kernel(source, parallel=False, inline=True)


def parallel_kernel(source: Callable[P, None]) -> Kernel[P, None]:
    """Declare a driver, which holds a ``prange`` loop and is called from Python alone."""
    return Kernel(source, parallel=True)


@dataclass(frozen=True)
class Routine:
    """A BLAS or LAPACK routine of SciPy's, for use inside kernels.

    ``arguments`` has a letter for each Fortran argument: ``c`` a character code, ``i`` an integer, ``d`` a
    float64, and ``D`` a float64 array whose first element's address is passed. ``s`` and ``S`` are the same
    in float32. LAPACK's closing ``info`` is left out: it is the value of the call.
    """

    library: str
    name: str
    arguments: str

    def __call__(self, *args: Any) -> int:
        raise TypeError(f"{self.name} can only be called inside a kernel")


# Ask the CPU for the cache line at the start of an array of any type, without waiting for it.
# GCC deletes a call to a kernel that does nothing else, so such a kernel must return something that is used.
prefetch = Routine("cpu", "prefetch", "P")


def machine_types(annotated: Any) -> dict[str, Any]:
    """Map the parameters of a function, or the fields of a record, to ``Array``, scalar or record types."""
    hints = get_type_hints(annotated, include_extras=True)
    return {name: (get_args(hint) or [hint])[-1] for name, hint in hints.items()}


def is_record(value: Any) -> bool:
    """Tell whether ``value`` is a ``NamedTuple`` class."""
    return isinstance(value, type) and issubclass(value, tuple)
