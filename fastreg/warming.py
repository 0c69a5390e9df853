"""``warmup``: compile every kernel ahead of its first use."""

import pkgutil
from importlib import import_module
from typing import Any

import fastreg
from fastreg.kernels.runtime import loader
from fastreg.kernels.runtime.language import Kernel
from fastreg.progress import Progress


def warmup(*, forks: bool = False) -> None:
    """Compile every kernel of the backend in use, and fill Numba's disk cache for later processes.

    Call it while building an image, or once on each machine of a cluster. Otherwise each kernel compiles
    when it is first needed. No dtype or layout of input ever compiles again.

    Parameters
    ----------
    forks : bool
        Also compile the one-thread forms that run in a forked child process.

    Examples
    --------
    >>> import fastreg as fr
    >>> fr.warmup()
    """
    kernels = entry_points()
    with Progress(len(kernels), "compiling") as progress:
        for kernel in kernels:
            loader.compiled(kernel)
            if forks and kernel.parallel:
                loader.compiled(kernel, forked=True)
            progress.advance()


def entry_points() -> list[Kernel[..., Any]]:
    """List the kernels that Python calls: those that a module outside ``fastreg.kernels`` imports."""
    names = [module.name for module in pkgutil.walk_packages(fastreg.__path__, "fastreg.")]
    modules = [import_module(name) for name in names if not name.startswith(("fastreg.kernels", "fastreg._"))]
    found = (value for module in modules for value in vars(module).values() if isinstance(value, Kernel))
    return list(dict.fromkeys(found))
