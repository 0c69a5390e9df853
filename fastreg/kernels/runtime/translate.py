"""Turn the kernel sources into one Cython module, at build time.

An array becomes a struct of a pointer and a shape, and a record a struct of its fields. Unlike
memoryviews, these are sliced and passed without reference counts.
"""

import ast
import pkgutil
import sys
from functools import reduce
from importlib import import_module
from typing import Any

import numpy as np

import fastreg.kernels
from fastreg.kernels.runtime.inference import Scope, indices, row_type
from fastreg.kernels.runtime.language import Array, Kernel, Routine, is_record, machine_types
from fastreg.kernels.runtime.loader import export_name

_CASTS = {int: "int64_t", np.int64: "int64_t", float: "double", np.float32: "float", np.uint64: "uint64_t"}
_SCALARS = {**_CASTS, bool: "bint", type(None): "void"}
_FLOATS = {"float64": "double", "float32": "float"}
_FORTRAN = {"c": "char", "i": "int", "d": "double", "D": "double*", "s": "float", "S": "float*"}

_HEADER = """\
# cython: language_level=3, infer_types=True, cdivision=True, cpow=True, binding=False, auto_pickle=False
from cpython.buffer cimport *
from cython.parallel cimport prange
from libc cimport math
from libc.stdint cimport *
from libc.stdlib cimport abort, llabs
from scipy.linalg cimport cython_blas, cython_lapack

{prefetch}

cdef inline int64_t _checked(int64_t index, int64_t size) noexcept nogil:
    if {boundscheck} and not 0 <= index < size:
        with gil:
            print("fastreg: index", index, "is out of bounds for size", size, flush=True)
        abort()
    return index

cdef void* _address(array, str dtype, int ndim, bint writable, int64_t* shape) except? NULL:
    cdef Py_buffer view
    if array.dtype != dtype or array.ndim != ndim:
        raise TypeError(f"a kernel expected {{ndim}}-d {{dtype}}, got {{array.ndim}}-d {{array.dtype}}")
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | (PyBUF_WRITABLE if writable else 0))
    for axis in range(ndim):
        shape[axis] = view.shape[axis]
    cdef void* data = view.buf
    PyBuffer_Release(&view)  # the caller's reference keeps the memory alive
    return data
"""

_PREFETCH = "cdef extern from *:\n    void __builtin_prefetch(const void* address) noexcept nogil"
if sys.platform == "win32":  # its compiler has no such built-in
    _PREFETCH = "cdef inline void __builtin_prefetch(const void* address) noexcept nogil:\n    pass"

_ARRAY = """
cdef struct {name}:
    {element}* data
    int64_t shape[{ndim}]

cdef inline {name} _to_{name}(array, bint writable) except *:
    cdef {name} a
    a.data = <{element}*> _address(array, "{dtype}", {ndim}, writable, a.shape)
    return a

cdef inline {name} _slice_{name}({name} a, int64_t start, int64_t stop) noexcept nogil:
    a.data += _checked(start, stop + 1) * {step}
    a.shape[0] = _checked(stop, a.shape[0] + 1) - start
    return a
"""

_ROW = """
cdef inline {lower} _row_{name}({name} a, int64_t i) noexcept nogil:
    cdef {lower} row
    row.data = a.data + _checked(i, a.shape[0]) * {step}
    {shape}
    return row
"""


def all_kernels() -> list[Kernel[..., Any]]:
    """List the kernels that the modules of ``fastreg.kernels`` define."""
    names = [module.name for module in pkgutil.iter_modules(fastreg.kernels.__path__) if not module.ispkg]
    values = (value for name in names for value in vars(import_module(f"fastreg.kernels.{name}")).values())
    return list(dict.fromkeys(value for value in values if isinstance(value, Kernel)))


def translate(kernels: list[Kernel[..., Any]], boundscheck: bool = False) -> str:
    """Write a Cython module that lets Python call each of ``kernels``."""
    unit = _Unit(boundscheck)
    exports = [unit.export(kernel) for kernel in kernels]
    header = _HEADER.format(boundscheck=boundscheck, prefetch=_PREFETCH)
    return "\n".join([header, *unit.definitions.values(), *exports])


class _Unit:
    """One Cython file. Each method returns a C name, and defines it on first use after what it needs."""

    def __init__(self, boundscheck: bool) -> None:
        self.boundscheck = boundscheck
        self.definitions: dict[str, str] = {}

    def type(self, hint: Any) -> str:
        if isinstance(hint, Array):
            return self.array(hint)
        return self.record(hint) if is_record(hint) else _SCALARS[hint]

    def array(self, array: Array) -> str:
        name, axes = f"{array.dtype}_{array.ndim}d", range(1, array.ndim)
        step = " * ".join(f"a.shape[{axis}]" for axis in axes) or "1"
        element = _FLOATS.get(array.dtype, f"{array.dtype}_t")
        text = _ARRAY.format(name=name, element=element, dtype=array.dtype, ndim=array.ndim, step=step)
        if axes:
            shape = "; ".join(f"row.shape[{axis - 1}] = a.shape[{axis}]" for axis in axes)
            text += _ROW.format(name=name, lower=self.array(row_type(array)), step=step, shape=shape)
        self.definitions.setdefault(name, text)
        return name

    def record(self, record: Any) -> str:
        name, fields = _c_name(record), machine_types(record)
        members = "".join(f"    {self.type(hint)} {field}\n" for field, hint in fields.items())
        values = ", ".join(self.unbox(f"record[{i}]", hint) for i, hint in enumerate(fields.values()))
        self.definitions.setdefault(
            name,
            f"cdef struct {name}:\n{members}\n"
            f"cdef inline {name} _to_{name}(record) except *:\n    return {name}({values})\n",
        )
        return name

    def unbox(self, value: str, hint: Any) -> str:
        if isinstance(hint, Array):
            return f"_to_{self.type(hint)}({value}, {hint.writable})"
        return f"_to_{self.type(hint)}({value})" if is_record(hint) else value

    def routine(self, routine: Routine) -> str:
        if routine.library == "cpu":
            return f"__builtin_{routine.name}"
        letters = list(enumerate(routine.arguments))
        parameters = ", ".join(f"{_FORTRAN[letter]} a{i}" for i, letter in letters)
        values = [f"a{i}" if letter.isupper() else f"&a{i}" for i, letter in letters]
        values += ["&info"] * (routine.library == "lapack")
        self.definitions.setdefault(
            routine.name,
            f"cdef inline int64_t _{routine.name}({parameters}) noexcept nogil:\n    cdef int info = 0\n"
            f"    cython_{routine.library}.{routine.name}({', '.join(values)})\n    return info\n",
        )
        return f"_{routine.name}"

    def builtin(self, function: str, scalar: str, arguments: list[str]) -> str:
        """Call ``min``, ``max`` or ``abs`` on C scalars. Cython's own fall back on Python objects."""
        if function == "abs":
            return f"{'llabs' if scalar == 'int64_t' else 'math.fabs'}({arguments[0]})"
        name, better = f"_{function}_{scalar}", "<" if function == "min" else ">"
        header = f"cdef inline {scalar} {name}({scalar} a, {scalar} b) noexcept nogil:"
        self.definitions.setdefault(name, f"{header}\n    return b if b {better} a else a\n")
        return reduce(lambda left, right: f"{name}({left}, {right})", arguments)

    def kernel(self, kernel: Kernel[..., Any]) -> str:
        name = _c_name(kernel.source)
        if name not in self.definitions:
            scope = Scope(kernel)
            declared = {local: f"{self.type(hint)} {local}" for local, hint in scope.locals.items()}
            parameters = ["int _threads"] * kernel.parallel + [declared.pop(key) for key in scope.parameters]
            function = _Body(self, scope).visit(scope.function)
            function.decorator_list = []
            lines = [f"cdef inline {self.type(scope.result)} {name}({', '.join(parameters)}) noexcept nogil:"]
            lines += [f"    cdef {declaration}" for declaration in declared.values()]
            self.definitions[name] = "\n".join([*lines, ast.unparse(function).partition("\n")[2], ""])
        return name

    def export(self, kernel: Kernel[..., Any]) -> str:
        hints = machine_types(kernel.source)
        returns = hints.pop("return") is not type(None)
        hints = {"threads": int, **hints} if kernel.parallel else hints
        lines = [f"def {export_name(kernel)}({', '.join(f'a{i}' for i in range(len(hints)))}):"]
        lines += [
            f"cdef {self.type(h)} c{i} = {self.unbox(f'a{i}', h)}" for i, h in enumerate(hints.values())
        ]
        call = f"{self.kernel(kernel)}({', '.join(f'c{i}' for i in range(len(hints)))})"
        lines += (
            ["with nogil:", f"    result = {call}", "return result"]
            if returns
            else ["with nogil:", f"    {call}"]
        )
        return "\n    ".join(lines) + "\n"


class _Body(ast.NodeTransformer):
    """Rewrites one kernel's indexing, calls and constants. Cython text is carried in ``ast.Name`` nodes."""

    def __init__(self, unit: _Unit, scope: Scope) -> None:
        self.unit = unit
        self.scope = scope

    def text(self, node: ast.expr) -> str:
        return f"({ast.unparse(self.visit(node))})"

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        array = self.scope.type_of(node.value)
        if not isinstance(array, Array):
            return self.generic_visit(node)
        text, axes = self.text(node.value), indices(node)
        for position, index in enumerate(axes, 1):
            name = self.unit.array(array)
            if isinstance(index, ast.Slice):
                if index.step or position < len(axes):
                    raise self.refusal(node, "a slice must be contiguous")
                start = self.text(index.lower) if index.lower else "0"
                stop = self.text(index.upper) if index.upper else f"{text}.shape[0]"
                text = f"_slice_{name}({text}, {start}, {stop})"
            elif array.ndim > 1:
                text, array = f"_row_{name}({text}, {self.text(index)})", row_type(array)
            elif self.unit.boundscheck:
                text = f"{text}.data[_checked({self.text(index)}, {text}.shape[0])]"
            else:
                text = f"{text}.data[{self.text(index)}]"
        return ast.Name(text)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        callee, result = self.scope.lookup(node.func), self.scope.type_of(node)
        arguments = [self.text(argument) for argument in node.args]
        if isinstance(callee, Kernel):
            name = self.unit.kernel(callee)
        elif isinstance(callee, Routine):
            name = self.unit.routine(callee)
            pairs = zip(arguments, callee.arguments, strict=True)
            arguments = [argument + ".data" * letter.isupper() for argument, letter in pairs]
        elif is_record(callee):
            name = self.unit.record(callee)
        elif callee in _CASTS:
            return ast.Name(f"(<{_CASTS[callee]}> {arguments[0]})")
        elif callee is len:
            return ast.Name(f"{arguments[0]}.shape[0]")
        elif callee in (min, max, abs):
            return ast.Name(self.unit.builtin(callee.__name__, self.unit.type(result), arguments))
        elif getattr(callee, "__module__", None) == "math":
            name = f"math.{callee.__name__}"
        else:
            name = ast.unparse(node.func)
        return ast.Name(f"{name}({', '.join(arguments)})")

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if isinstance(node.op, ast.Div):  # C would divide integers as integers
            return ast.Name(f"(<double> {self.text(node.left)} / {self.text(node.right)})")
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name | ast.Attribute) -> ast.AST:
        value = self.scope.lookup(node)
        if isinstance(value, np.uint64):
            return ast.Name(f"(<uint64_t> {value}ULL)")
        if isinstance(value, float):
            return ast.Name(
                f"(<double> {float(value)!r})".replace("inf", "math.INFINITY").replace("nan", "math.NAN")
            )
        return ast.Name(f"({value})") if isinstance(value, int) else self.generic_visit(node)

    visit_Attribute = visit_Name

    def visit_For(self, node: ast.For) -> ast.AST:
        match node:
            case ast.For(iter=ast.Call(func=ast.Name("prange"), args=[count])):
                match node.body:
                    case [ast.Expr(ast.Call(func=callee))] if isinstance(self.scope.lookup(callee), Kernel):
                        turns = self.text(count)
                        threads = f"num_threads=max(1, min(_threads, {turns}))"
                        node.iter = ast.Name(f"prange({turns}, {threads}, schedule='dynamic')")
                    case _:  # Numba silently drops some writes made directly in such a body
                        raise self.refusal(node, "the body of a prange loop must be one call to a kernel")
        return self.generic_visit(node)

    def refusal(self, node: ast.AST, reason: str) -> SyntaxError:
        return SyntaxError(f"{self.scope.source.__qualname__}: {reason}: {ast.unparse(node)}")


def _c_name(value: Any) -> str:
    return f"_{value.__module__.rpartition('.')[2]}_{value.__name__}"
