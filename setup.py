"""Build the Cython backend from the kernel sources. Without a C compiler the package installs without it."""

import os
import platform
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

sys.path.insert(0, str(Path(__file__).parent))
from fastreg.kernels.runtime.loader import instruction_set
from fastreg.kernels.runtime.translate import all_kernels, translate

# Reassociation and contraction only: -ffast-math would delete NaN checks and change the process's FP mode.
GCC = "-O3 -g0 -fassociative-math -fno-signed-zeros -fno-trapping-math -fno-math-errno -ffp-contract=fast"
if sys.platform == "win32":
    COMPILE, LINK, AVX2 = ["/O2", "/openmp"], [], ["/arch:AVX2"]
else:
    LINK = [] if sys.platform == "darwin" else ["-fopenmp"]  # Apple's compiler has no OpenMP
    COMPILE, AVX2 = [*GCC.split(), "-w", *LINK], ["-mavx2", "-mfma", "-funroll-loops"]

# A wheel holds a build for each instruction set, and the loader picks by CPU. A checkout needs one.
VARIANTS = {"baseline": []} | ({"avx2": AVX2} if platform.machine().lower() in ("x86_64", "amd64") else {})
if {"editable_wheel", "--inplace"} & set(sys.argv):
    VARIANTS = {instruction_set(): VARIANTS[instruction_set()]}


def extensions() -> list[Extension]:
    source, found = translate(all_kernels(), boundscheck="FASTREG_BOUNDSCHECK" in os.environ), []
    for variant, flags in VARIANTS.items():
        file = Path("build", "cython", f"{variant}.pyx")
        file.parent.mkdir(parents=True, exist_ok=True)
        if not file.exists() or file.read_text() != source:  # an untouched file is not compiled again
            file.write_text(source)
        name = f"fastreg.kernels.compiled.{variant}"
        found.append(Extension(name, [str(file)], extra_compile_args=COMPILE + flags, extra_link_args=LINK))
    found = cythonize(found, quiet=True, nthreads=len(found))
    for extension in found:
        extension.optional = True
    return found


if __name__ == "__main__":
    building = {"bdist_wheel", "editable_wheel", "build_ext", "build"} & set(sys.argv)
    setup(
        ext_modules=extensions() if building and "FASTREG_NO_CYTHON" not in os.environ else [],
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
