import pytest

from support import run, targets_in, write
from support.cuda import NVCC, compile_object, kernel_source
from support.docs import recipes

pytestmark = pytest.mark.nvcc

ONE_LINER, REBUILDING = recipes("docs/make.md", "make")


@pytest.fixture
def project(tmp_path):
    files = {
        "fleet.yaml": "gpus: [A100]",
        "kernels.cu": kernel_source("kernels"),
        "more.cu": kernel_source("more"),
    }
    return write(tmp_path / "a project", files)


def make(project, *arguments, **options):
    return run("make", f"NVCC={NVCC}", *arguments, cwd=project, timeout=120, **options)


def test_the_one_liner_builds_and_stops_when_archgen_fails(project):
    write(project, {"Makefile": ONE_LINER})
    make(project)
    assert targets_in(project / "kernels.o") == "sm_80 compute_80"
    write(project, {"fleet.yaml": "gpus: [A1000000]"})
    (project / "kernels.o").unlink()
    assert "archgen-failed-see-error-above" in make(project, expect="failure")
    assert not (project / "kernels.o").exists()


def test_the_recipe_follows_the_fleet(project):
    library = write(project, {"Makefile": REBUILDING}) / "libkernels.so"
    make(project)
    assert targets_in(library) == "sm_80 compute_80"

    built = library.stat().st_mtime_ns
    write(project, {"fleet.yaml": "gpus: [A100, A30]"})
    make(project)
    assert library.stat().st_mtime_ns == built

    write(project, {"fleet.yaml": "gpus: [A100, H100]"})
    make(project)
    assert targets_in(library) == "sm_80 sm_90 compute_90"

    compile_object(project, "more", "80")
    for _ in range(2):
        assert "more.cu" in make(project, expect="failure")

    write(project, {"fleet.yaml": "gpus: [oops]"})
    for _ in range(2):
        assert "fleet.yaml:1: unknown GPU" in make(project, expect="failure")
