"""Have Numba optimise and assemble a kernel's call tree once, rather than again at every level of it.

This makes compiling several times quicker and leaves the code as fast. It reaches into Numba, which is
why pyproject.toml names the releases of Numba that it is tested on.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

_PARTS = re.compile("_callee_|__numba_parfor_gufunc|_GufuncWrapper|parallelgufuncwrapper")


class _Part(JITCodeLibrary):
    """Code that is only ever linked into an entry point."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


@contextmanager
def linked_once() -> Iterator[None]:
    """Apply to the entry point compiled inside the block. The lock keeps other users of Numba out."""
    with global_compiler_lock:
        codegen = cpu_target.target_context.codegen()
        set_env = codegen.set_env

        def library(owner: Any, name: str) -> JITCodeLibrary:
            return (_Part if _PARTS.search(name) else JITCodeLibrary)(owner, name)

        def set_defined_env(name: str, environment: Any) -> None:
            if codegen._engine.is_symbol_defined(name):
                set_env(name, environment)

        codegen._library_class, codegen.set_env = library, set_defined_env
        try:
            yield
        finally:
            del codegen._library_class, codegen.set_env
