"""What users gain, on sample_ext."""

import os
import subprocess
import sys
import sysconfig
from statistics import median

import archgen
from archgen._plan.nvcc import find_nvcc
from benchmarks.measure import ROOT, once

SAMPLE = ROOT / "sample_ext"
FLEETS = ("[T4, A100, H100]", "[A10, L4, H100]")
FIRST_RESULT = """
import time, sample_ext
start = time.perf_counter()
sample_ext.summarize([3, 1, 2])
print(time.perf_counter() - start)
"""


def build(folder, flags):
    folder.mkdir()
    options = ["-std=c++17", "-O2", "-shared", "-Xcompiler=-fPIC", f"-I{sysconfig.get_path('include')}"]
    sources = [*SAMPLE.glob("src/*.cu"), *SAMPLE.glob("src/*.cpp")]
    return once(
        [find_nvcc(), *flags, *options, *sources, "-o", folder / "sample_ext.so"]
    ), folder / "sample_ext.so"


def build_cost(folder):
    fleets = {}
    for text in FLEETS:
        (folder / "fleet.yaml").write_text(f"gpus: {text}")
        fleets[text] = archgen.load_fleet(folder / "fleet.yaml")
    everyone = archgen.Fleet(
        tuple({gpu.name: gpu for fleet in fleets.values() for gpu in fleet.gpus}.values())
    )
    choices = {f"archgen for {text}": archgen.plan(fleet).nvcc_flags for text, fleet in fleets.items()}
    choices |= {"nvcc's default": [], "-arch=all-major": ["-arch=all-major"], "-arch=all": ["-arch=all"]}
    for index, (name, flags) in enumerate(choices.items()):
        cost, library = build(folder / str(index), flags)
        outcomes = ", ".join(f"{gpu.name} {gpu.outcome}" for gpu in archgen.check(library, everyone).gpus)
        yield f"{name}: {cost.cpu_seconds:.0f} s of CPU, {library.stat().st_size / 1e6:.1f} MB; {outcomes}"


def first_result(folder):
    try:
        fleet = archgen.local_fleet()
    except archgen.ArchgenError as error:
        yield f"skipped: {error.fact}"
        return
    yield f"on {fleet.gpus[0]}, driver {fleet.gpus[0].driver}"
    seconds = {}
    for name, flags in (("archgen", archgen.plan(fleet).nvcc_flags), ("default", [])):
        build(folder / name, flags)
        cold_caches = (os.environ | {"CUDA_CACHE_PATH": str(folder / f"{name}-{n}")} for n in range(5))
        runs = (
            subprocess.check_output([sys.executable, "-c", FIRST_RESULT], cwd=folder / name, env=env)
            for env in cold_caches
        )
        seconds[name] = median(map(float, runs))
        yield f"{name} flags, cold cache: {seconds[name]:.2f} s"
    yield f"ratio: {seconds['default'] / seconds['archgen']:.1f}"
