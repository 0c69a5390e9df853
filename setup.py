"""Build the Cython backend from the kernel sources. Without a C compiler the package installs without it."""

import os
import platform
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

sys.path.insert(0, str(Path(__file__).parent))
from fastreg.kernels.runtime.translate import kernel_modules, translate

# Reassociation and contraction only: -ffast-math would delete NaN checks and change the process's FP mode.
GCC = "-O3 -g0 -fassociative-math -fno-signed-zeros -fno-trapping-math -fno-math-errno -ffp-contract=fast"
if sys.platform == "win32":
    COMPILE, LINK, AVX2 = ["/O2", "/openmp"], [], ["/arch:AVX2"]
else:
    LINK = [] if sys.platform == "darwin" else ["-fopenmp"]  # Apple's compiler has no OpenMP
    COMPILE, AVX2 = [*GCC.split(), *LINK], ["-mavx2", "-mfma", "-funroll-loops"]

# Each module is built once for each instruction set, and the loader picks by CPU.
VARIANTS = {"baseline": []}
if platform.machine().lower() in ("x86_64", "amd64"):
    VARIANTS["avx2"] = AVX2


def extension(module: str, variant: str) -> Extension:
    source = translate(f"fastreg.kernels.{module}", boundscheck="FASTREG_BOUNDSCHECK" in os.environ)
    file = Path("build", "cython", f"{module}_{variant}.pyx")
    file.parent.mkdir(parents=True, exist_ok=True)
    if not file.exists() or file.read_text() != source:  # an untouched file is not compiled again
        file.write_text(source)
    [built] = cythonize(
        Extension(
            f"fastreg.kernels.compiled.{module}_{variant}",
            [str(file)],
            extra_compile_args=COMPILE + VARIANTS[variant],
            extra_link_args=LINK,
        ),
        quiet=True,
    )
    built.optional = True
    return built


# FASTREG_BUILD="lasso,moments" rebuilds just those modules while you work on them.
modules = os.environ["FASTREG_BUILD"].split(",") if "FASTREG_BUILD" in os.environ else kernel_modules()
setup(
    ext_modules=[] if "sdist" in sys.argv else [extension(m, v) for m in modules for v in VARIANTS],
    options={"build_ext": {"parallel": os.cpu_count()}},
)
