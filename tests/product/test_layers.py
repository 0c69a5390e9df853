"""Imports point down the layers of ARCHITECTURE.md, and never in a circle."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import fastreg
from fastreg.kernels.runtime.language import OutVec, parallel_kernel, prange
from fastreg.kernels.runtime.translate import translate

LAYERS = [
    "__main__ warming",
    "simulation",
    "estimators",
    "selection",
    "solvers",
    "path scenarios theory summary",
    "fits criteria plot",
    "design",
    "kernels caching display progress",
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer.split()}
PACKAGE = Path(fastreg.__file__).parent
FILES = {
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in PACKAGE.rglob("*.py")
}


def imports(module):
    """The modules of fastreg that one imports when it runs, at the top or inside a function."""
    nodes = [node for node in ast.parse(FILES[module].read_text()).body if not isinstance(node, ast.If)]
    for node in ast.walk(ast.Module(nodes, [])):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield name if (name := f"{node.module}.{alias.name}") in FILES else node.module


GRAPH = {module: set(imports(module)) & (set(FILES) - {"fastreg"}) for module in FILES if module != "fastreg"}


def test_imports_point_down():
    depth = {module: DEPTH[module.split(".")[1]] for module in GRAPH}
    assert not [(module, used) for module in GRAPH for used in GRAPH[module] if depth[used] < depth[module]]


def test_imports_make_no_circle():
    assert set(TopologicalSorter(GRAPH).static_order()) == set(GRAPH)


def test_kernels_are_imported_by_name_so_that_warmup_finds_them():
    assert not [
        module
        for module, file in FILES.items()
        if "from fastreg.kernels import" in file.read_text() and ".runtime." not in module
    ]


@parallel_kernel
def careless(out: OutVec) -> None:
    for i in prange(len(out)):
        out[i] = 1.0


def test_the_translator_refuses_a_prange_body_that_numba_could_get_wrong():
    with pytest.raises(SyntaxError, match="one call to a kernel"):
        translate([careless])
