import os
import sys

import pytest

from support import run, targets_in, write
from support.cuda import NVCC, compile_object, kernel_source
from support.docs import recipes

pytestmark = pytest.mark.nvcc

SETUP = recipes("docs/setuptools.md", "python")[0]
MODULE = """
#include <Python.h>
extern "C" int kernels(int *);
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ext"};
auto keep = kernels;
PyMODINIT_FUNC PyInit_ext() { return PyModule_Create(&definition); }
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDACXX", NVCC)
    kernels = '#include "a header.h"\n' + kernel_source("kernels")
    files = {
        "setup.py": SETUP,
        "module.cpp": MODULE,
        "kernels.cu": kernels,
        "a header.h": "",
        "fleet.yaml": "gpus: [A100]",
    }
    return write(tmp_path / "a project", files)


def pip_wheel(project, **options):
    for old in project.parent.glob("*.whl"):
        old.unlink()
    command = (sys.executable, "-m", "pip", "wheel", "-v", "--no-build-isolation", "--no-deps", project)
    return run(*command, cwd=project.parent, **options)


def built_targets(project):
    return targets_in(next(project.parent.glob("*.whl")))


def test_pip_follows_the_fleet(project):
    assert str(project / "fleet.yaml") in pip_wheel(project)
    assert built_targets(project) == "sm_80 compute_80"
    run(sys.executable, "-c", "import ext", cwd=next(project.glob("build/lib*")))

    write(project, {"fleet.yaml": "gpus: [A100, A30]"})
    assert "-gencode" not in pip_wheel(project)
    os.utime(project / "a header.h")
    assert "-gencode" in pip_wheel(project)

    write(project, {"fleet.yaml": "gpus: [A100, H100]"})
    pip_wheel(project)
    assert built_targets(project) == "sm_80 sm_90 compute_90"

    write(project.parent, {"fleet.yaml": "gpus: [L4]"})
    pip_wheel(project, env={"ARCHGEN_FLEET": "fleet.yaml"})
    assert built_targets(project) == "sm_89 compute_89"

    write(project, {"fleet.yaml": "gpus: [oops]"})
    output = pip_wheel(project, expect="failure")
    assert "fleet.yaml:1: unknown GPU" in output
    assert "archgen/_" not in output


def test_a_stale_object_fails_every_time(project):
    write(project, {"stale.cu": kernel_source("stale")})
    run(NVCC, "-Xcompiler=-fPIC", "-c", "stale.cu", cwd=project)
    write(project, {"setup.py": SETUP.replace('"kernels.cu"]', '"kernels.cu"], extra_objects=["stale.o"]')})
    for _ in range(2):
        assert "stale.cu" in run(sys.executable, "setup.py", "build_ext", cwd=project, expect="failure")
    assert not list(project.rglob("*.so"))


def test_relocatable_code_and_a_part_of_the_fleet(project):
    settings = '"kernels.cu"], nvcc_args=["-rdc=true"], only=">=9", features="specific"'
    write(project, {"setup.py": SETUP.replace('"kernels.cu"]', settings), "fleet.yaml": "gpus: [A100, H100]"})
    run(sys.executable, "setup.py", "build_ext", "--inplace", cwd=project)
    run(sys.executable, "-c", "import ext", cwd=project)
    assert targets_in(next(project.glob("*.so"))) == "sm_90a"


def test_rows_for_another_cpu_are_not_judged(project):
    ours, other = ("x86_64", "aarch64") if os.uname().machine == "x86_64" else ("aarch64", "x86_64")
    stale = compile_object(project, "stale", "80")
    setup = SETUP.replace('"kernels.cu"]', f'], extra_objects=["{stale}"]')
    fleet = f"gpus: [{{name: A100, cpu: {ours}}}, {{name: H100, cpu: {other}}}]"
    write(project, {"setup.py": setup, "fleet.yaml": fleet})
    assert "left out H100 (9.0)" in run(sys.executable, "setup.py", "build_ext", cwd=project)


def test_the_sdist_has_the_fleet(project):
    run(sys.executable, "setup.py", "sdist", cwd=project)
    assert "fleet.yaml" in run("tar", "tf", next(project.glob("dist/*")))


def test_a_removed_source_leaves_the_library_and_the_command_s_macros_reach_nvcc(project):
    write(project, {"extra.cu": "#ifdef GIVEN\n" + kernel_source("extra") + "#endif"})
    for sources, present in (('"kernels.cu", "extra.cu"]', True), ('"kernels.cu"]', False)):
        write(project, {"setup.py": SETUP.replace('"kernels.cu"]', sources)})
        run(sys.executable, "setup.py", "build_ext", "-DGIVEN", cwd=project)
        assert (b"extra_kernel" in next(project.rglob("*.so")).read_bytes()) == present
