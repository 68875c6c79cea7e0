"""Compilers that leave nothing in the JIT cache, as real processes."""

import pytest

from archgen._diagnose.prove import prove
from archgen._gpu.compilers import missed_a_ptxas
from archgen._gpu.loader_logs import LoaderLog, LoggedProcess
from archgen._gpu.watch import watch
from archgen._model.evidence import CompiledUnit, Run
from support import needs, run, write
from support.cuda import NVCC
from support.fatbins import PTX

CLEAN_RUN = Run(0, 1.0, had_context=True, used_our_cache=True, loaded_compiler=False, left_running=False)
OPENS_A_LIBRARY = """#include <dlfcn.h>
void compile(void) { dlclose(dlopen("./libnvrtc-builtins.so.12.4", RTLD_NOW)); }"""
USES_NVRTC = """#include <dlfcn.h>
#include <string.h>
void compile(void);
int main(int count, char **words) {
  if (strstr(words[1], "preload")) dlopen("./libnvrtc-builtins.so.12.4", RTLD_NOW);
  if (strstr(words[1], "compile")) compile();
}"""


@pytest.fixture
def units_of(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: watch(["bash", "-c", line]).compiled_units


@pytest.mark.nvcc
@needs("ptxas")
def test_a_real_ptxas_counts_only_when_it_compiles(units_of, tmp_path):
    kernels = "".join(f".visible .entry k{number}() {{ ret; }}\n" for number in range(100))
    head = ".version 8.0\n.target sm_75\n.address_size 64\n"
    write(tmp_path, {"empty": head, "input": head + kernels, "old.o": PTX})
    (unit,) = units_of(
        "ptxas --version; ptxas -V; ptxas -arch sm_90 empty; exec ptxas -arch sm_90 input -o old.o"
    )
    assert unit.compiler == "ptxas"
    assert unit.target == "compute_75"
    assert len(unit.kernels) == 100
    assert unit.file.endswith("/ptxas")


@pytest.mark.nvcc
@pytest.mark.parametrize("output", ["-cubin", "-ptx"])
def test_a_real_nvcc_counts_only_when_it_compiles(units_of, tmp_path, output):
    write(tmp_path, {"k.cu": "__global__ void k() {}"})
    assert units_of(f"{NVCC} --version") == ()
    assert [unit.compiler for unit in units_of(f"{NVCC} {output} k.cu")] == ["nvcc"]


@pytest.mark.parametrize("steps", ["nothing", "preload", "compile", "preload,compile"])
def test_an_nvrtc_that_caches_nothing_is_seen_to_open_its_built_ins(units_of, tmp_path, steps):
    write(tmp_path, {"nvrtc.c": OPENS_A_LIBRARY, "main.c": USES_NVRTC, "empty.c": ""})
    run("gcc", "-shared", "empty.c", "-o", "libnvrtc-builtins.so.12.4")
    run("gcc", "-shared", "-fPIC", "nvrtc.c", "-o", "libnvrtc.so.12")
    run("gcc", "main.c", tmp_path / "libnvrtc.so.12")
    expected = [("nvrtc", str(tmp_path / "libnvrtc.so.12"))] if "compile" in steps else []
    assert [(unit.compiler, unit.file) for unit in units_of(f"./a.out {steps}")] == expected


def test_a_glob_for_kernels_does_not_match_a_unit_whose_kernels_were_not_seen():
    watched = CLEAN_RUN._replace(compiled_units=(CompiledUnit("nvrtc", "", (), 0),))
    assert prove(watched, ["*kernel*"]).verdict == "compiled"
    assert prove(watched, ["(not seen)"]).verdict == "clean"


@pytest.mark.parametrize(("seconds", "verdict"), [(0.003, "clean"), (0.05, "unknown")])
def test_a_ptxas_that_was_missed_passes_only_if_it_had_no_time_to_compile(tmp_path, seconds, verdict):
    process = LoggedProcess(pid=1, log=tmp_path, most_seconds_old=seconds, folder="", ptxas=None)
    log = LoaderLog(process, programs=("/bin/ptxas-blackwell",), libraries=(), ran_nvrtc=False)
    watched = CLEAN_RUN._replace(missed_a_ptxas=missed_a_ptxas([log]))
    assert prove(watched).verdict == verdict
    assert prove(watched, lenient=True).verdict == "clean"
