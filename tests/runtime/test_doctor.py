import json

import pytest

from archgen._diagnose.doctor import Evidence, diagnose
from archgen._gpu.jit_cache import cache_settings
from archgen._gpu.trace import read_trace
from archgen._model.evidence import CacheSettings, CompiledUnit, Run, Sample, Span, StartUp, Trace
from support import ARCHGEN, CASES, DATA, run, write

EVIDENCE = DATA / "evidence"
HEALTHY = Evidence(CacheSettings("/cache"), StartUp(0.2, 0.1, 1, persistent=True))
CLEAN_RUN = Run(
    0, 6.0, had_context=True, used_our_cache=True, loaded_compiler=False, left_running=False, cores=16
)
JIT_RUN = CLEAN_RUN._replace(compiled_units=(CompiledUnit("driver", "compute_75", ("k",), 50_000_000),))


def kinds(**evidence):
    return [finding.kind for finding in diagnose(HEALTHY._replace(**evidence)).findings]


def recorded(name):
    return tuple(Sample(*fields) for fields in json.loads((EVIDENCE / f"{name}.samples.json").read_text()))


def test_a_healthy_machine_gets_no_advice(stand_in_driver, tmp_path):
    output = run(*ARCHGEN, "doctor", CASES / "mid_sass90.fatbin", env=stand_in_driver() | {"HOME": tmp_path})
    assert output.splitlines()[0] == "nothing found"
    assert len(output.splitlines()) == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_with_no_gpu_it_checks_what_it_can(stand_in_driver, tmp_path):
    def doctor(*arguments, expect, **env):
        return run(
            *ARCHGEN,
            "doctor",
            *arguments,
            env=stand_in_driver("no-cuda mismatch") | env,
            cwd=tmp_path,
            expect=expect,
        )

    assert "could not tell: no GPU" in doctor(expect=3)
    assert "the files were not judged" in doctor(CASES / "sass90.fatbin", expect=3)
    assert "no such file" in doctor("missing.so", expect=2)
    assert "needs driver 580" in doctor(CASES / "sass90.fatbin", "--gpu=H100", "--driver=535", expect=1)
    assert "never used a GPU" in doctor("--", "true", expect=3)
    assert "exited with 1" in doctor("--", "false", expect=4)
    assert "nothing found" in doctor("--trace", EVIDENCE / "pooled.trace.json.gz", expect=0)
    assert "absolute path" in doctor(expect=1, CUDA_CACHE_PATH="my_home_path/.nv/ComputeCache")
    moved = doctor(CASES / "old_sass60_ptx60.fatbin", "--gpu", "V100", expect=1)
    assert "1. No cubin for this GPU" in moved
    assert "-gencode=arch=compute_70,code=sm_70" in moved


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"CUDA_CACHE_PATH": "my_home_path/.nv/ComputeCache"}, ["cache"]),
        ({"CUDA_CACHE_PATH": "~/cache"}, ["cache"]),
        ({"CUDA_CACHE_PATH": "/dev/null/cache"}, ["cache"]),
        ({"CUDA_CACHE_PATH": "/proc/cache"}, ["cache"]),
        ({"CUDA_CACHE_DISABLE": "1"}, ["cache"]),
        ({"CUDA_CACHE_MAXSIZE": "4G"}, ["cache"]),
        ({"CUDA_CACHE_MAXSIZE": "40000000"}, ["cache"]),
        ({"CUDA_CACHE_PATH": "here", "CUDA_CACHE_DISABLE": "0", "CUDA_CACHE_MAXSIZE": "4000000000"}, []),
        ({"CUDA_CACHE_PATH": "{}/missing/parents"}, []),
    ],
)
def test_a_cache_that_cannot_work_matters_only_to_a_run_that_compiles(
    tmp_path, monkeypatch, environment, expected
):
    monkeypatch.chdir(tmp_path)
    cache = cache_settings(
        {"HOME": str(tmp_path)} | {key: value.format(tmp_path) for key, value in environment.items()}
    )
    assert kinds(cache=cache, run=JIT_RUN) == ["jit", *expected]
    assert kinds(cache=cache, run=CLEAN_RUN) == []


def test_forced_jit_is_always_a_finding():
    assert kinds(
        cache=cache_settings({"CUDA_CACHE_PATH": "here", "CUDA_FORCE_PTX_JIT": "1"}), run=CLEAN_RUN
    ) == ["forced-jit"]


def test_slow_calls_with_the_gpu_idle():
    allocations = tuple(Span(1, 1.39, "cudaMalloc", f"1/{thread}") for thread in range(4))
    context = (Span(0, 0.4, "cudaFree", "1/1"),)
    assert kinds(trace=Trace(context + allocations, (), ())) == ["slow-memory"]
    assert kinds(trace=Trace((*context, Span(1, 21, "cudaLaunchKernel", "1/1")), (), ())) == ["module-loads"]
    assert kinds(trace=Trace(context, (), ())) == []
    assert kinds(trace=Trace((Span(0, 22, "cudaLaunchKernel", "1/1"),), (), ())) == ["slow-first-call"]
    many = tuple(Span(1 + n / 10, 1.08 + n / 10, "cudaMalloc", "1/1") for n in range(100))
    assert kinds(trace=Trace(context + many, (), ())) == ["slow-memory"]
    assert kinds(trace=Trace(context + many[:5], (), ())) == []


def test_a_slow_driver_on_made_up_evidence():
    (finding,) = diagnose(
        HEALTHY._replace(start_up=StartUp(5.2, 0.8, 2, persistent=False), run=CLEAN_RUN)
    ).findings
    assert finding.title.startswith("Not JIT")
    assert "nvidia-persistenced" in finding.remedy
    assert "5.2 s" in finding.evidence[0]
    assert "0.8 s" in finding.evidence[0]
    (persistent,) = diagnose(HEALTHY._replace(start_up=StartUp(5.2, 0.8, 8, persistent=True))).findings
    assert "CUDA_VISIBLE_DEVICES" in persistent.remedy
    assert kinds(start_up=StartUp(0.3, 0.2, 1, persistent=False)) == []


def test_a_starved_gpu():
    starved = recorded("starved")
    assert kinds(run=CLEAN_RUN._replace(samples=starved)) == ["starved"]
    assert kinds(run=CLEAN_RUN._replace(samples=recorded("fed"))) == []
    for cores in (0.1, 8):  # waiting for the disk, or already using many threads
        samples = tuple(sample._replace(cpu_cores=cores) for sample in starved)
        assert kinds(run=CLEAN_RUN._replace(samples=samples)) == []
    long_import = tuple(Sample(tenth / 10 - 30, 0, 1.0) for tenth in range(300))
    assert kinds(run=CLEAN_RUN._replace(samples=long_import + recorded("fed"))) == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [("stalled", ["stalled-memory"]), ("pooled", []), ("threads", ["contention"]), ("serial", [])],
)
def test_recorded_traces(name, expected):
    assert kinds(trace=read_trace(str(EVIDENCE / f"{name}.trace.json.gz"))) == expected


def test_trace_findings_are_ranked_by_cost_and_honest_waits_are_not_findings():
    calls = (
        Span(0, 0.5, "cudaMalloc", "1/1"),
        Span(0, 3, "cudaStreamSynchronize", "1/2"),
        Span(1, 3, "cuModuleLoadData", "1/1"),
    )
    assert kinds(trace=Trace(calls, (Span(0, 0.5),), ())) == ["module-loads", "stalled-memory"]
    assert kinds(trace=Trace(calls[:2], (Span(2, 3),), ())) == []


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("{", 2),
        ("{}", 2),
        ("[" * 100_000, 2),
        ('[{"ph": "X", "cat": "kernel", "ts": "x"}]', 2),
        (b"\x1f\x8bcut", 2),
        ('{"traceEvents": []}', 3),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_trace(cli, tmp_path, text, code):
    assert cli("doctor", "--trace", write(tmp_path, {"trace.json": text}) / "trace.json").code == code
