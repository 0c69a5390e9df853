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


class _Library(JITCodeLibrary):
    """A library that is left unfinished if its code is only ever linked into an entry point."""

    def _optimize_final_module(self) -> None:
        if not _PARTS.search(self.name):
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        if not _PARTS.search(self.name):
            super()._finalize_final_module()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0 if _PARTS.search(self.name) else super().get_pointer_to_function(name)


@contextmanager
def linked_once() -> Iterator[None]:
    """Apply to the entry point compiled inside the block. The lock keeps other users of Numba out."""
    with global_compiler_lock:
        codegen = cpu_target.target_context.codegen()
        set_env = codegen.set_env

        def set_defined_env(name: str, environment: Any) -> None:
            if codegen._engine.is_symbol_defined(name):
                set_env(name, environment)

        codegen._library_class, codegen.set_env = _Library, set_defined_env
        try:
            yield
        finally:
            del codegen._library_class, codegen.set_env
