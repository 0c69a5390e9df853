"""Infer the machine types of a kernel's locals, as Numba does, so that Cython can be told them."""

import ast
import builtins
import inspect
from typing import Any

import numpy as np

from fastreg.kernels.runtime.language import Array, Kernel, Routine, is_record, machine_types

_WIDENING = [bool, int, np.uint64, np.float32, float]
_ELEMENTS = {"float64": float, "float32": np.float32, "uint64": np.uint64}  # other integers are read as int


class Scope:
    """The names that one kernel can see. ``locals`` maps each to an ``Array``, a record or a scalar type."""

    def __init__(self, kernel: Kernel[..., Any]) -> None:
        self.source = kernel.source
        self.function = ast.parse(inspect.getsource(kernel.source)).body[0]
        self.parameters = machine_types(kernel.source)
        self.result = self.parameters.pop("return")
        self.locals: dict[str, Any] = dict.fromkeys(kernel.source.__code__.co_varnames) | self.parameters
        before = None
        while before != self.locals:
            before = dict(self.locals)
            for node in ast.walk(self.function):
                self._learn(node)
        for name, hint in self.locals.items():
            if hint is None or (hint in _WIDENING and hint is not self.parameters.get(name, hint)):
                raise SyntaxError(f"{self.source.__qualname__}: {name} has no single type that kernels know")

    def lookup(self, node: ast.expr) -> Any:
        """Find the global or built-in that ``node`` names, if it names one."""
        if isinstance(node, ast.Attribute) and inspect.ismodule(module := self.lookup(node.value)):
            return getattr(module, node.attr)
        if isinstance(node, ast.Name) and node.id not in self.locals:
            return self.source.__globals__.get(node.id, getattr(builtins, node.id, None))
        return None

    def type_of(self, node: ast.expr) -> Any:
        """Find the type of an expression, or ``None`` while it depends on a local that is still unknown."""
        match node:
            case ast.Constant():
                return type(node.value)
            case ast.Name() if node.id in self.locals:
                return self.locals[node.id]
            case ast.Attribute() if is_record(record := self.type_of(node.value)):
                return machine_types(record)[node.attr]
            case ast.Name() | ast.Attribute():
                value = self.lookup(node)
                return next((kind for kind in _WIDENING if isinstance(value, kind)), None)
            case ast.Subscript(value=ast.Attribute(attr="shape")):
                return int
            case ast.Subscript() if isinstance(array := self.type_of(node.value), Array):
                for index in indices(node):
                    array = array if isinstance(index, ast.Slice) else row_type(array)
                return array if array.ndim else _ELEMENTS.get(array.dtype, int)
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
                return bool
            case ast.BinOp(op=ast.Div()):
                return float
            case ast.BinOp():
                return _widest(int, self.type_of(node.left), self.type_of(node.right))
            case ast.UnaryOp():
                return self.type_of(node.operand)
            case ast.IfExp():
                return _widest(self.type_of(node.body), self.type_of(node.orelse))
            case ast.Call():
                return self._result(self.lookup(node.func), node.args)
        return None

    def _result(self, callee: Any, arguments: list[ast.expr]) -> Any:
        if isinstance(callee, Kernel):
            return machine_types(callee.source)["return"]
        if isinstance(callee, Routine) or callee in (len, np.int64):
            return int
        if callee in (min, max, abs):
            return _widest(*map(self.type_of, arguments))
        if getattr(callee, "__module__", None) == "math":
            return bool if callee.__name__.startswith("is") else float
        return callee if is_record(callee) or callee in _WIDENING else None

    def _learn(self, node: ast.AST) -> None:
        match node:
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
                found = list(zip(targets, map(self.type_of, values)))
            case ast.Assign():
                found = [(target, self.type_of(node.value)) for target in node.targets]
            case ast.AugAssign():
                found = [(node.target, self.type_of(ast.BinOp(node.target, node.op, node.value)))]
            case ast.For():
                found = [(node.target, int)]
            case _:
                found = []
        for target, hint in found:
            if isinstance(target, ast.Name):
                self.locals[target.id] = _widest(self.locals[target.id], hint)


def row_type(array: Array) -> Array:
    """Give the type of one entry along an array's first axis."""
    return Array(array.dtype, array.ndim - 1, array.writable)


def indices(node: ast.Subscript) -> list[ast.expr]:
    """List a subscript's indices, one an axis."""
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def _widest(*hints: Any) -> Any:
    known = [hint for hint in hints if hint is not None]
    return max(known, key=lambda hint: _WIDENING.index(hint) if hint in _WIDENING else 9, default=None)
