import platform
import sys

import pytest

import archgen
from support import ARCHGEN, run
from support.linked_programs import PROGRAMS

pytestmark = pytest.mark.gpu

USE = """
import sample_ext
assert sample_ext.axpy(2, [1, 2], [10, 20]) == [12, 24]
for dtype in ("float64", "float32", "int64", "int32"):
    assert sample_ext.summarize([3, 1, 2], dtype) == ([1, 2, 3], [1, 3, 6], 6)
assert sample_ext.summarize(range(100_000, 0, -1))[0] == list(range(1, 100_001))
print(sample_ext.running_arch())
"""
PYTHON = (sys.executable, "-c", USE)
ONLY_LOCAL_CUBINS = ("--local", "--ptx", "none")


def number(gpu):
    return str(gpu.capability).replace(".", "")


def cached_files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_scan_agrees_with_nvidia_smi(tmp_path):
    query = run("nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv")
    run(*ARCHGEN, "scan", "-", "-o", tmp_path / "pasted.yaml", input=query)
    # Only the live scan can know the host's CPU.
    assert (
        run(*ARCHGEN, "scan") == (tmp_path / "pasted.yaml").read_text() + f"    cpu: {platform.machine()}\n"
    )
    assert f"capability: {query.splitlines()[1].split(', ')[1]}" in run(*ARCHGEN, "scan")


def test_built_for_this_gpu_it_runs_its_own_code_and_compiles_nothing(sample, gpu, tmp_path):
    library = sample()
    assert f"code=sm_{number(gpu)}" in run(*ARCHGEN, "flags", "--local")
    assert run(*PYTHON, cwd=library.parent, env={"CUDA_CACHE_PATH": tmp_path}).strip() == number(gpu)
    assert cached_files(tmp_path) == []
    run(*ARCHGEN, "check", library, "--local")
    assert "no JIT" in run(*ARCHGEN, "prove", "--eager", "--", *PYTHON, cwd=library.parent)
    assert "nothing found" in run(*ARCHGEN, "doctor", library, "--", *PYTHON, cwd=library.parent)


def test_built_for_a_t4_it_jits_as_predicted_and_a_warm_cache_does_not_hide_it(sample, gpu, tmp_path):
    if gpu.capability <= (7, 5):
        pytest.skip("needs a GPU newer than a T4")
    library = sample("T4")
    options = {"cwd": library.parent, "env": {"CUDA_CACHE_PATH": tmp_path}}
    assert archgen.check(library, archgen.local_fleet()).gpus[0].outcome == "jit"
    assert run(*PYTHON, **options).strip() == "75"
    warm = {path: path.stat().st_mtime_ns for path in cached_files(tmp_path)}
    assert warm

    output = run(*ARCHGEN, "prove", "--", *PYTHON, expect=1, **options)
    assert "compute_75" in output
    assert "axpy_kernel" in output
    assert {path: path.stat().st_mtime_ns for path in cached_files(tmp_path)} == warm
    assert f"code=sm_{number(gpu)}" in run(*ARCHGEN, "doctor", library, expect=1, **options)

    launcher = "import ctypes, subprocess, sys; ctypes.CDLL('libcuda.so.1').cuInit(0)"
    launcher += "; subprocess.run(sys.argv[1:], check=True)"
    worker = f"import os; os.environ['CUDA_CACHE_PATH'] = {str(tmp_path)!r}\n{PYTHON[-1]}"
    command = (sys.executable, "-c", launcher, sys.executable, "-c", worker)
    assert "moved or disabled" in run(*ARCHGEN, "prove", "--", *command, expect=3, **options)


def test_eager_finds_the_unit_that_a_run_does_not_use(sample):
    command = ("--", sys.executable, "-c", "import sample_ext; sample_ext.running_arch()")
    folder = sample("T4").parent
    assert "cub::" not in run(*ARCHGEN, "prove", *command, cwd=folder, expect=1)
    assert "cub::" in run(*ARCHGEN, "prove", "--eager", *command, cwd=folder, expect=1)


def test_the_pruned_sample_runs(sample, gpu, tmp_path):
    library = sample("T4", str(gpu.capability))
    output = run(*ARCHGEN, "prune", library, "-o", tmp_path / library.name, *ONLY_LOCAL_CUBINS)
    assert "removed 4 images" in output
    assert run(*PYTHON, cwd=tmp_path).strip() == number(gpu)


@pytest.mark.parametrize("name", PROGRAMS)
def test_linked_programs_do_what_the_table_says_pruned_or_not(gpu, tmp_path, name):
    if gpu.capability != (9, 0):
        pytest.skip("the table is of capability 9.0")
    program = PROGRAMS[name].build(tmp_path)
    run(*ARCHGEN, "prune", program, "-o", tmp_path / "pruned", *ONLY_LOCAL_CUBINS)
    for path in (program, tmp_path / "pruned"):
        run(
            *ARCHGEN,
            "prove",
            "--",
            path,
            expect={"exact": 0, "jit": 1, "late": 3, "fails": 4}[PROGRAMS[name].hardware],
        )
