"""Compile kernel sources with Numba, each for the one signature that its annotations state."""

import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typeconv import Conversion
from numba.extending import get_cython_function_address, intrinsic, lower_cast, models, register_model

from fastreg.kernels import blas
from fastreg.kernels.runtime.language import Array, Kernel, Routine, is_record, machine_types, prange
from fastreg.kernels.runtime.numba_shortcuts import linked_once, use_disk_cache

# Full fastmath would delete NaN checks.
_OPTIONS = {
    "nogil": True,
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_SCALARS = {
    int: types.int64,
    float: types.float64,
    bool: types.boolean,
    np.uint64: types.uint64,
    type(None): types.void,
}
_workqueue = threading.Lock()  # that threading layer aborts when two threads enter it at once


def entry_point(kernel: Kernel[..., Any], serial: bool) -> Callable[..., Any]:
    """Compile ``kernel``, or load it from the disk cache, to be called from Python."""
    if not kernel.parallel:
        return _compile(kernel, "entry")
    if serial or numba.config.BOUNDSCHECK:  # a failed bounds check inside prange would be lost
        function = _compile(kernel, "serial")
        return lambda count, *args: function(*args)
    numba.get_num_threads()  # starts the threading layer
    driver = _compile(kernel, "parallel", parallel=True)
    guard = _workqueue if numba.threading_layer() == "workqueue" else nullcontext()
    # The public setters compile a helper on first use and validate on every call.
    get_threads, set_threads = (
        numba.np.ufunc.parallel._get_num_threads,
        numba.np.ufunc.parallel._set_num_threads,
    )

    def run(count: int, *args: Any) -> None:
        before = get_threads()
        set_threads(min(count, numba.config.NUMBA_NUM_THREADS))
        try:
            with guard:
                driver(*args)
        finally:
            set_threads(before)

    return run


def _compile(kernel: Kernel[..., Any], form: str, **options: Any) -> Any:
    source = kernel.source
    twin = FunctionType(source.__code__, _namespace(source.__module__))
    # The name keys the disk cache, which by itself misses a change to a callee in another file.
    twin.__qualname__ = f"{source.__name__}_{form}_{_digest(source.__module__)}"
    hints = {name: _numba_type(hint) for name, hint in machine_types(source).items()}
    dispatcher = numba.njit(**_OPTIONS, **options)(twin)
    if form != "callee":
        use_disk_cache(dispatcher)
    with nullcontext() if form == "callee" else linked_once():
        dispatcher.compile(hints.pop("return")(*hints.values()))
    dispatcher.disable_compile()
    return dispatcher


class _Callee:
    """Stands for a kernel inside other kernels, and is compiled only if a caller misses the cache."""

    def __init__(self, kernel: Kernel[..., Any]) -> None:
        self.kernel = kernel

    @cached_property
    def _numba_type_(self) -> Any:
        # Kernels allocate nothing, so they can do without reference counts, which are atomic and slow.
        self.dispatcher = _compile(
            self.kernel, "callee", no_cpython_wrapper=True, _nrt=False, forceinline=self.kernel.inline
        )
        return types.Dispatcher(self.dispatcher)


_callee = cache(_Callee)


@cache
def _namespace(module: str) -> dict[str, Any]:
    def counterpart(value: Any) -> Any:
        if isinstance(value, Kernel):
            return _callee(value)
        if isinstance(value, Routine):
            return _fortran(value)
        return numba.prange if value is prange else value

    return {name: counterpart(value) for name, value in vars(sys.modules[module]).items()}


@cache
def _digest(module: str) -> str:
    values = vars(sys.modules[module]).values()
    used = {value.__module__ for value in values if isinstance(value, Kernel) or is_record(value)}
    text = Path(str(sys.modules[module].__file__)).read_text(encoding="utf-8")
    parts = [text, str(numba.config.BOUNDSCHECK), *map(_digest, sorted(used - {module}))]
    return sha256("".join(parts).encode()).hexdigest()[:8]


class _Record(types.NamedTuple):
    """A record type that, like a read-only array parameter, also accepts writable arrays."""

    def can_convert_from(self, context: Any, other: Any) -> Any:
        if getattr(other, "instance_class", None) is self.instance_class:
            fields = [context.can_convert(given, wanted) for given, wanted in zip(other, self)]
            if all(field is not None and field <= Conversion.safe for field in fields):
                return Conversion.safe
        return None


register_model(_Record)(models.TupleModel)


@lower_cast(types.BaseNamedTuple, _Record)
def _cast_record(context: Any, builder: Any, given: Any, wanted: Any, value: Any) -> Any:
    fields = zip(cgutils.unpack_tuple(builder, value, len(given)), given, wanted)
    return context.make_tuple(builder, wanted, [context.cast(builder, *field) for field in fields])


def _numba_type(hint: Any) -> Any:
    if isinstance(hint, Array):
        return types.Array(getattr(types, hint.dtype), hint.ndim, "C", readonly=not hint.writable)
    if is_record(hint):
        return _Record([_numba_type(field) for field in machine_types(hint).values()], hint)
    return _SCALARS[hint]


@cache
def _fortran(routine: Routine) -> Any:
    """Call a routine by its symbol. A ctypes pointer would defeat the disk cache."""
    scalars = {"c": types.int8, "i": types.int32, "d": types.float64, "s": types.float32}

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = []
        for letter, kind, value in zip(
            routine.arguments, signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True
        ):
            if letter in scalars:
                pointers.append(
                    cgutils.alloca_once_value(builder, context.cast(builder, value, kind, scalars[letter]))
                )
            else:
                pointers.append(context.make_array(kind)(context, builder, value).data)
        if routine.library == "cpu":  # for reading, to keep in every cache, as data
            operands = [builder.bitcast(pointers[0], cgutils.voidptr_t), *map(ir.IntType(32), (0, 3, 1))]
            hint = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
            builder.call(cgutils.get_or_insert_function(builder.module, hint, "llvm.prefetch.p0"), operands)
            return ir.IntType(64)(0)
        info = cgutils.alloca_once_value(builder, ir.IntType(32)(0))
        if routine.library == "lapack":
            pointers.append(info)
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        function = cgutils.get_or_insert_function(builder.module, prototype, f"fastreg_{routine.name}")
        builder.call(function, [builder.bitcast(pointer, cgutils.voidptr_t) for pointer in pointers])
        return builder.sext(builder.load(info), ir.IntType(64))

    return intrinsic(lambda context, *args: (types.int64(types.StarArgTuple.from_types(args)), generate))


for _routine in vars(blas).values():
    if isinstance(_routine, Routine):
        _address = get_cython_function_address(f"scipy.linalg.cython_{_routine.library}", _routine.name)
        llvmlite.binding.add_symbol(f"fastreg_{_routine.name}", _address)
