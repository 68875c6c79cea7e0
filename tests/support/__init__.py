"""What the tests share."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from archgen._binary.archives.walk import Walk
from archgen._binary.units.reader import read
from archgen._fleet.sources import fleet_from_names, with_default_driver

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"
CASES = DATA / "driver-cases"
SAMPLES = DATA / "format-samples"
ARCHGEN = [sys.executable, "-m", "archgen"]
NO_JIT = {"CUDA_DISABLE_PTX_JIT": 1, "CUDA_CACHE_DISABLE": 1}  # a warm cache would let PTX through


def table(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


def fleet_of(*names, driver=None):
    return with_default_driver(fleet_from_names(names), driver)


def run(*command, cwd=None, env=None, expect=0, **options):
    """Run a program, with its two streams joined. `expect` is its exit code, "failure" or "any"."""
    done = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=os.environ | ({"PWD": str(cwd)} if cwd else {}) | {k: str(v) for k, v in (env or {}).items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )
    assert expect in (done.returncode, "any", "failure" if done.returncode else 0), done.stdout
    return done.stdout


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def units_in(path):
    return [unit for member in Walk([str(path)]) for unit in read(member).units]


def targets_in(path):
    """The targets of every unit that holds code. They must agree, or some object is stale."""
    units = units_in(path)
    lists = {
        " ".join(str(image.target) for image in sorted(unit.images)) for unit in units if not unit.is_empty()
    }
    assert len(lists) == 1, lists
    return lists.pop()


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def outcomes(result):
    return [gpu["outcome"] for gpu in result.json["gpus"]]


def codes(result):
    """Of a check's problems, on any GPU."""
    return {problem["code"] for gpu in result.json["gpus"] for problem in gpu["problems"]}
