"""Time and memory of whole processes."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
WORK = Path(os.environ.get("ARCHGEN_BENCHMARK_DIR", ROOT / "build" / "benchmarks"))


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mib: float

    def __str__(self):
        return f"{self.seconds:.3f} s, {self.mib:.0f} MiB"


# A child's peak memory starts at its parent's, so the parent is this small process rather than the benchmark.
LAUNCHER = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status) not in (0, 1))  # 1 is a verdict, and no fault
"""


def once(command):
    return Cost(
        *map(float, subprocess.check_output([sys.executable, "-S", "-c", LAUNCHER, *command]).split())
    )


def compare(*commands, rounds):
    """Medians. The commands take turns, so that noise hits them alike; the first round warms up."""
    costs = [[once(command) for command in commands] for _ in range(rounds + 1)][1:]
    return [Cost(*map(median, zip(*runs, strict=True))) for runs in zip(*costs, strict=True)]


@cache
def installed():
    """The `bin` of an ordinary install: an editable one starts more slowly than what users have."""
    subprocess.run([sys.executable, "-m", "venv", WORK / "venv"], check=True)
    subprocess.run(
        [WORK / "venv/bin/pip", "install", "-q", ROOT, "nvidia-cuda-cuobjdump==13.5.*", "cubloaty"],
        check=True,
    )
    return WORK / "venv" / "bin"


def nvidia_program(name):
    return next(installed().parent.glob(f"lib/*/site-packages/nvidia/cu13/bin/{name}"))


@cache
def torch_environment():
    """The site-packages of PyTorch with its NVIDIA libraries."""
    if not (WORK / "torch").exists():
        subprocess.run([sys.executable, "-m", "venv", WORK / "torch"], check=True)
        subprocess.run([WORK / "torch/bin/pip", "install", "-q", "torch==2.14.1"], check=True)
    return next(WORK.glob("torch/lib/*/site-packages"))
