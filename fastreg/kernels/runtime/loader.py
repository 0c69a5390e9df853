"""Choose a backend and run kernels on it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg.kernels.runtime import threads

if TYPE_CHECKING:
    from fastreg.kernels.runtime.language import Kernel

_chosen: ContextVar[str | None] = ContextVar("fastreg_backend", default=None)


def backend() -> str:
    """Name the backend in use: ``"numba"`` or ``"cython"``.

    The innermost :func:`use_backend` decides, then the environment variable ``FASTREG_BACKEND``. Otherwise
    it is Numba, or Cython where Numba can't be imported.

    Examples
    --------
    >>> backend() in ("numba", "cython")
    True
    """
    return _chosen.get() or _default()


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Run the calls of this thread, inside a ``with`` block, on ``"numba"`` or ``"cython"``.

    Examples
    --------
    >>> with use_backend("numba"):
    ...     backend()
    'numba'
    """
    token = _chosen.set(_require(name))
    try:
        yield
    finally:
        _chosen.reset(token)


def run(kernel: "Kernel[..., Any]", args: tuple[Any, ...]) -> Any:
    """Call the compiled form of ``kernel``. A driver takes the threads of the current call."""
    function = compiled(kernel)
    if not kernel.parallel:
        return function(*args)
    with threads.driver_threads() as count:
        return function(count, *args)


def compiled(kernel: "Kernel[..., Any]", forked: bool = False) -> Callable[..., Any]:
    """Load or compile ``kernel`` for the backend in use. A driver's first argument is its thread count."""
    key = name, forked = backend(), forked or threads.forked()
    if key not in kernel.compiled:
        if name == "numba":
            kernel.compiled[key] = _numba().entry_point(kernel, serial=forked)
        else:
            kernel.compiled[key] = getattr(_extension(), export_name(kernel))
    return kernel.compiled[key]


@cache
def _default() -> str:
    if name := os.environ.get("FASTREG_BACKEND"):
        return _require(name)
    try:
        return _require("numba")
    except ImportError:
        return _require("cython")


def _require(name: str) -> str:
    if name == "numba":
        _numba()
    elif name == "cython":
        _extension()
    else:
        raise ValueError(f"the backend must be 'numba' or 'cython', got {name!r}")
    return name


def _numba() -> Any:
    return import_module("fastreg.kernels.runtime.numba_backend")


def _extension() -> Any:
    try:
        return import_module(f"fastreg.kernels.compiled.{instruction_set()}")
    except ModuleNotFoundError as error:
        raise ImportError(
            "fastreg was installed without its Cython backend, which needs a C compiler at install time. "
            "Install a compiler and reinstall fastreg, or install Numba and use the 'numba' backend."
        ) from error


@cache
def instruction_set() -> str:
    """Name the build of the Cython kernels that suits this CPU."""
    simd = np.show_config(mode="dicts")["SIMD Extensions"]
    features = {*simd.get("baseline", ()), *simd.get("found", ())}
    return "avx2" if "X86_V3" in features or {"AVX2", "FMA3"} <= features else "baseline"


def export_name(kernel: "Kernel[..., Any]") -> str:
    """Give the name of a kernel in the Cython module."""
    return f"{kernel.source.__module__.rpartition('.')[2]}__{kernel.source.__name__}"
