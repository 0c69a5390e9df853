"""Two shortcuts through Numba's internals, for a quick first call. The compiled code is as fast.

They are why pyproject.toml names the releases of Numba that fastreg is tested on.
"""

import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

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
    """Optimise and assemble an entry point's call tree once, rather than again at every level of it.

    The lock keeps other users of Numba out meanwhile. Garbage is collected seldom, which saves a tenth.
    """
    with global_compiler_lock:
        codegen = cpu_target.target_context.codegen()
        set_env, thresholds = codegen.set_env, gc.get_threshold()

        def set_defined_env(name: str, environment: Any) -> None:
            if codegen._engine.is_symbol_defined(name):
                set_env(name, environment)

        codegen._library_class, codegen.set_env = _Library, set_defined_env
        gc.set_threshold(thresholds[0] * 100)
        try:
            yield
        finally:
            gc.set_threshold(*thresholds)
            del codegen._library_class, codegen.set_env


def use_disk_cache(dispatcher: Any) -> None:
    """Cache on disk, and load from there without first importing all that Numba needs only to compile."""
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        dispatcher.enable_caching()
        cache = dispatcher._cache

        def load(signature: Any, context: Any) -> Any:
            rtsys.initialize(context)
            return cache._load_overload(signature, context)

        cache.load_overload = load
