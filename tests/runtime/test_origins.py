"""Tracing a run's units to files and packages, on recorded cache entries and real libraries."""

import json
import shutil

import pytest

from archgen._binary.units.workers import Workers
from archgen._diagnose.doctor import Evidence, diagnose
from archgen._diagnose.origins import with_origins
from archgen._diagnose.prove import prove
from archgen._gpu.jit_cache import compiled_units_in
from archgen._model.evidence import CacheSettings, CompiledUnit, Run, WhyCompiled
from archgen._render.run_data import diagnosis_data, proof_data
from archgen._render.run_text import proof_text
from support import DATA, fleet_of, write
from support.fatbins import container, entry
from support.linked_programs import PROGRAMS
from support.packages import installed, library, nvidias, under

EVIDENCE = DATA / "evidence"
(DRIVER_ENTRY,) = [
    path.read_bytes() for path in (EVIDENCE / "cache-driver").iterdir() if path.name != "index"
]
HEADER, _, AFTER_HEADER = DRIVER_ENTRY.partition(b"HOST64sm_90")
PTX = AFTER_HEADER.partition(b"\0")[0] + b"\0"
ONLY_PTX = container(entry("compute_75", payload=PTX))
GPUS = fleet_of("T4", "H100", driver="580").gpus
RUN = Run(0, 1.0, had_context=True, used_our_cache=True, loaded_compiler=True, left_running=False)


@pytest.fixture
def traced(tmp_path):
    """A run that compiled PTX on an H100, and loaded the libraries among these files."""

    def trace(files, gpus=GPUS, loaded=None):
        write(tmp_path, files)
        paths = [str(tmp_path / name) for name in loaded or files if loaded or name.endswith(".so")]
        units = compiled_units_in(EVIDENCE / "cache-driver")
        return with_origins(RUN._replace(compiled_units=units, loaded_files=tuple(paths)), gpus, Workers())

    return trace


def only_failure(run):
    """The one unit that fails even a lenient proof."""
    proof = proof_data(prove(run, lenient=True))
    assert proof["verdict"] == "compiled"
    (unit,) = proof["compiled"]
    return unit


def test_the_user_s_own_file_gets_flags(traced, tmp_path):
    unit = only_failure(traced({"libother.so": library("compute_75"), "libmine.so": library(ONLY_PTX)}))
    assert unit["file"] == str(tmp_path / "libmine.so")
    assert unit["package"] is None
    assert unit["why"] == "no-cubin"
    assert "-gencode=arch=compute_90,code=sm_90" in unit["remedy"]


CONDA_RECORD = json.dumps({"name": "theirs", "version": "1.2", "files": ["lib/libk.so"]})


@pytest.mark.parametrize(
    "files",
    [
        under("site", installed("theirs", "1.2", {"theirs/lib/libk.so": library(ONLY_PTX)})),
        {"env/lib/libk.so": library(ONLY_PTX), "env/conda-meta/theirs-1.2-0.json": CONDA_RECORD},
        {
            "opt/libk.so": library(ONLY_PTX),
            "var/lib/dpkg/info/theirs:amd64.list": "/opt/libk.so\n",
            "var/lib/dpkg/status": "Package: theirs\nVersion: 1.2\n",
        },
    ],
    ids=["pip", "conda", "dpkg"],
)
def test_someone_s_package_is_named_and_gets_a_repair(traced, files):
    run = traced(files)
    assert "libk.so (theirs 1.2): it has no cubin for H100" in proof_text(prove(run))
    assert "archgen repair" in only_failure(run)["remedy"]
    assert "gencode" not in only_failure(run)["remedy"]


def test_a_package_that_links_its_files_from_a_store_is_named(traced, tmp_path):
    write(tmp_path, installed("theirs", "1.2", {"libk.so": b""}) | {"store/1a2b": library(ONLY_PTX)})
    (tmp_path / "libk.so").unlink()
    (tmp_path / "libk.so").symlink_to("store/1a2b")
    assert only_failure(traced({}, loaded=["store/../libk.so"]))["package"] == "theirs"


def test_cufft_s_ptx_is_by_design(traced):
    run = traced(installed("nvidia-cufft", "12.0", {"libcufft.so": nvidias("sm_90", data=ONLY_PTX)}))
    strict = proof_data(prove(run))
    assert strict["verdict"] == "compiled"
    assert "by design" in strict["reason"]
    assert "--lenient" in strict["hint"]
    lenient = proof_data(prove(run, lenient=True))
    assert lenient["ok"]
    assert [unit["package"] for unit in lenient["excused"]] == ["nvidia-cufft"]
    (finding,) = diagnosis_data(diagnose(Evidence(CacheSettings("/cache"), run=run)))["findings"]
    assert "by design" in finding["title"]
    assert "nvidia-cufft 12.0" in finding["evidence"][-1]
    assert finding["remedy"].startswith("no build flag changes that")


def test_cudnn_s_probe_never_counts(traced):
    run = traced({"libcudnn_graph.so": nvidias("sm_90", data=PTX)})
    proof = proof_data(prove(run))
    assert proof["ok"]
    assert [unit["why"] for unit in proof["excused"]] == ["probe"]
    assert diagnose(Evidence(CacheSettings("/cache", disabled=True), run=run)).findings == ()


@pytest.mark.parametrize(
    ("files", "why", "words"),
    [
        ({"libcufft.so": library(ONLY_PTX)}, "no-cubin", "gencode"),
        ({"libcublas.so": nvidias("sm_80 sm_90", ONLY_PTX)}, "no-cubin", "a release of cuBLAS"),
        (
            {"libcufft.so": nvidias("sm_90", data=ONLY_PTX), "libz.so": library(ONLY_PTX)},
            "no-cubin",
            "gencode",
        ),
        ({"libtext.so": library(data=PTX)}, "no-cubin", "keep the JIT cache"),
        ({"libcudnn.so": nvidias("sm_90", data=PTX.replace(b"%r1, 1", b"%r1, 2"))}, "untraced", "generates"),
        ({"libcut.so": library(ONLY_PTX)[:-900], "libempty.so": b""}, "untraced", "from a file"),
        ({"libk.so": library(container("sm_90", entry("compute_75", payload=PTX)))}, "unexplained", "FORCE"),
    ],
    ids=[
        "only named like NVIDIA's",
        "a variant that the run did use",
        "also in a stale file",
        "nothing but PTX text",
        "the same kernels in other text",
        "damaged files",
        "it has a cubin",
    ],
)
def test_lenient_passes_nothing_without_evidence(traced, files, why, words):
    unit = only_failure(traced(files))
    assert unit["why"] == why
    assert words in unit["remedy"]


def test_without_the_gpu_a_file_is_named_and_not_excused(traced):
    unit = only_failure(traced({"libcufft.so": nvidias("sm_90", data=ONLY_PTX)}, gpus=()))
    assert unit["file"].endswith("libcufft.so")
    assert "could not be identified" in unit["reason"]


def test_a_compiler_s_package_is_named(tmp_path):
    write(tmp_path, installed("triton", "3.6", {"triton/bin/ptxas": b"x"}))
    ptxas = str(tmp_path / "triton/bin/ptxas")
    unit = CompiledUnit("ptxas", "compute_90a", ("k",), 0, why=WhyCompiled.BY_DESIGN, file=ptxas)
    run = with_origins(RUN._replace(compiled_units=(unit,), loaded_compiler=False), (), Workers())
    assert f"{ptxas} (triton 3.6): by design" in proof_text(prove(run))
    # It leaves nothing in the JIT cache, so it neither needs that nor explains why the driver compiled.
    findings = diagnose(Evidence(CacheSettings("/cache", disabled=True), run=run)).findings
    assert [finding.kind for finding in findings] == ["child-compiler"]
    assert prove(run, lenient=True).verdict == "clean"
    assert prove(run._replace(loaded_compiler=True), lenient=True).verdict == "unknown"


@pytest.mark.parametrize(("body", "compilers"), [(b"", ["nvrtc"]), (b"exit;", ["driver", "nvrtc"])])
def test_the_driver_s_unit_is_nvrtc_s_only_if_its_text_is(tmp_path, body, compilers):
    cache = shutil.copytree(EVIDENCE / "cache-nvrtc", tmp_path / "cache")
    (with_ptx,) = [path.read_bytes() for path in cache.iterdir() if b".entry" in path.read_bytes()]
    text = with_ptx[with_ptx.index(b".version") :].replace(b"ret;", body + b"ret;")
    write(cache, {"driver": HEADER + b"HOST64sm_90// a comment\n" + text})
    assert sorted(unit.compiler for unit in compiled_units_in(cache)) == compilers


@pytest.mark.nvcc
def test_a_probe_does_not_hide_a_link_at_load(traced, tmp_path):
    program = next(program for program in PROGRAMS.values() if program.hardware == "late").build(tmp_path)
    run = traced({"libcudnn.so": nvidias("sm_90", data=PTX)}, loaded=["libcudnn.so", program])
    assert prove(run).verdict == "unknown"
    assert str(program) in prove(run).reason
