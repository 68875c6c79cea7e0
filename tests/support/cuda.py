"""Small CUDA sources, and real nvcc to build them."""

import os
import re
import shutil
from pathlib import Path

from archgen._plan.nvcc import find_nvcc
from support import ROOT, run

NVCC = find_nvcc()


def kernel_source(name):
    return f"""
__global__ void {name}_kernel(int *out) {{ *out = 1; }}
extern "C" int {name}(int *out) {{ {name}_kernel<<<1, 1>>>(out); return cudaGetLastError(); }}
"""


def gencode(targets):
    """`80 90 ptx90 lto90` as flags."""
    flags = []
    for word in targets.split():
        number = word.removeprefix("ptx").removeprefix("lto")
        code = {"ptx": "compute", "lto": "lto"}.get(word[:3], "sm")
        flags.append(f"-gencode=arch=compute_{number},code={code}_{number}")
    return flags


def compile_object(folder, name, targets, *flags, source=None):
    (folder / f"{name}.cu").write_text(source or kernel_source(name))
    run(NVCC, "-Xcompiler=-fPIC", *gencode(targets), *flags, "-c", f"{name}.cu", cwd=folder)
    return folder / f"{name}.o"


def link(output, objects, targets, *flags):
    run(NVCC, *gencode(targets), *flags, *objects, "-o", output)
    return output


def link_lto(output, objects, targets, *flags):
    """nvlink wants nvvm/lib64/libnvvm.so, which a toolkit from PyPI keeps elsewhere: mend a mirror of it."""
    top = Path(re.search(r"TOP=(.*)", run(NVCC, "--dryrun", "-c", "x.cu"))[1]).resolve()
    nvcc = NVCC
    if not (top / "nvvm" / "lib64").exists():
        mirror = shutil.copytree(top, output.with_name("toolkit"), symlinks=True, copy_function=os.symlink)
        (mirror / "nvvm" / "lib64").mkdir()
        (mirror / "nvvm" / "lib64" / "libnvvm.so").symlink_to(next(top.glob("lib/libnvvm.so*")))
        nvcc = mirror / "bin" / "nvcc"
    run(nvcc, "-dlto", *gencode(targets), *flags, *objects, "-o", output)
    return output


def copy_sample(folder):
    """The sample in a folder of its own, as a user would have it."""
    return shutil.copytree(
        ROOT / "sample_ext", folder, ignore=shutil.ignore_patterns("build", "dist", "*.egg-info")
    )
