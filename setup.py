"""Build the Cython backend from the kernel sources. Without a C compiler the package installs without it."""

import os
import platform
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

sys.path.insert(0, str(Path(__file__).parent))
from fastreg.kernels.runtime.loader import instruction_set
from fastreg.kernels.runtime.translate import kernel_modules, translate

# Reassociation and contraction only: -ffast-math would delete NaN checks and change the process's FP mode.
GCC = "-O3 -g0 -fassociative-math -fno-signed-zeros -fno-trapping-math -fno-math-errno -ffp-contract=fast"
if sys.platform == "win32":
    COMPILE, LINK, AVX2 = ["/O2", "/openmp"], [], ["/arch:AVX2"]
else:
    LINK = [] if sys.platform == "darwin" else ["-fopenmp"]  # Apple's compiler has no OpenMP
    COMPILE, AVX2 = [*GCC.split(), *LINK], ["-mavx2", "-mfma", "-funroll-loops"]

# A wheel holds each module once for each instruction set, and the loader picks by CPU. A checkout needs one.
VARIANTS = {"baseline": []} | ({"avx2": AVX2} if platform.machine().lower() in ("x86_64", "amd64") else {})
if {"editable_wheel", "--inplace"} & set(sys.argv):
    VARIANTS = {instruction_set(): VARIANTS[instruction_set()]}

BOUNDSCHECK = "FASTREG_BOUNDSCHECK" in os.environ


def extension(module: str, variant: str) -> Extension:
    source = translate(f"fastreg.kernels.{module}", BOUNDSCHECK)
    file = Path("build", "cython", f"{module}_{variant}.pyx")
    file.parent.mkdir(parents=True, exist_ok=True)
    if not file.exists() or file.read_text() != source:  # an untouched file is not compiled again
        file.write_text(source)
    name, flags = f"fastreg.kernels.compiled.{module}_{variant}", COMPILE + VARIANTS[variant]
    return Extension(name, [str(file)], extra_compile_args=flags, extra_link_args=LINK)


def extensions() -> list[Extension]:
    # FASTREG_BUILD="lasso,moments" builds just those modules, and an empty value none.
    modules = os.environ.get("FASTREG_BUILD", ",".join(kernel_modules())).replace(",", " ").split()
    built = cythonize(
        [extension(module, variant) for module in modules for variant in VARIANTS],
        quiet=True,
        nthreads=os.cpu_count(),
    )
    for each in built:
        each.optional = True
    return built


if __name__ == "__main__":
    building = {"bdist_wheel", "editable_wheel", "build_ext", "build"} & set(sys.argv)
    setup(ext_modules=extensions() if building else [], options={"build_ext": {"parallel": os.cpu_count()}})
