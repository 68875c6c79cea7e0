import json
import subprocess
import sys
from pathlib import Path

import pytest

from support import ARCHGEN, run
from support.cuda import NVCC
from support.linked_programs import PROGRAMS

pytestmark = pytest.mark.gpu

SOURCES = Path(__file__).parent / "programs"


def findings(*arguments, cwd=None):
    done = subprocess.run([*ARCHGEN, "doctor", "--json", *arguments], cwd=cwd, stdout=subprocess.PIPE)
    diagnosis = json.loads(done.stdout)
    assert done.returncode == bool(diagnosis["findings"]), diagnosis
    return [finding["kind"] for finding in diagnosis["findings"]]


def test_a_healthy_machine():
    assert findings() == []


def test_the_starved_gpu_and_its_healthy_twin(tmp_path):
    run(
        NVCC, *run(*ARCHGEN, "flags", "--local").split(), SOURCES / "training.cu", "-o", tmp_path / "training"
    )
    assert findings("--", tmp_path / "training", "starved") == ["starved"]
    assert findings("--", tmp_path / "training") == []


@pytest.mark.parametrize(
    ("name", "value", "works"),
    [
        ("CUDA_CACHE_PATH", "my_home_path/.nv/ComputeCache", False),
        ("CUDA_CACHE_PATH", "/proc/cache", False),
        ("CUDA_CACHE_DISABLE", "1", False),
        ("CUDA_CACHE_MAXSIZE", "1000", False),
        ("CUDA_CACHE_PATH", "here", True),
        ("CUDA_CACHE_MAXSIZE", "1000000", True),
    ],
)
def test_a_cache_is_called_broken_exactly_when_it_keeps_nothing(tmp_path, monkeypatch, name, value, works):
    program = PROGRAMS["PTX under a stub for the GPU"].build(tmp_path)
    monkeypatch.setenv("CUDA_CACHE_PATH", str(tmp_path / "missing" / "parents"))
    monkeypatch.setenv(name, value)
    before = set(tmp_path.rglob("*"))
    assert findings("--", program, cwd=tmp_path) == (["jit"] if works else ["jit", "cache"])
    assert set(tmp_path.rglob("*")) == before
    run(program, cwd=tmp_path)
    assert any(path.is_file() and path.name != "index" for path in set(tmp_path.rglob("*")) - before) == works


@pytest.mark.parametrize(
    ("habit", "expected"),
    [("stalled", ["stalled-memory"]), ("pooled", []), ("threads", ["contention"]), ("serial", [])],
)
def test_traces(tmp_path, habit, expected):
    pytest.importorskip("torch")
    flags = run(*ARCHGEN, "flags", "--local").split()
    flags += ["-shared", "-Xcompiler=-fPIC"]
    run(NVCC, *flags, SOURCES / "launch.cu", "-o", tmp_path / "liblaunch.so")
    run(sys.executable, SOURCES / "profiled.py", habit, "trace.json", cwd=tmp_path)
    assert findings("--trace", tmp_path / "trace.json") == expected
