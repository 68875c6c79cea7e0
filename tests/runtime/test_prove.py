"""`prove` on real processes that leave the traces of a GPU run, as recorded on one."""

import json
import shlex
import signal
import subprocess
import sys

import pytest

from archgen._gpu import procfs
from support import ARCHGEN, DATA, fatbins, run, write
from support.packages import library

EVIDENCE = DATA / "evidence"
STAND_IN = f"""
import ctypes, mmap, os, shutil, sys, time
cache = os.environ.get("CUDA_CACHE_PATH")
for step in sys.argv[1:]:
    if step == "init":
        os.makedirs(cache, exist_ok=True)
    elif "=" in step:
        os.putenv(*step.split("="))
    elif step == "unset":
        os.unsetenv("CUDA_CACHE_PATH")
    elif step == "context":
        with open("dev/nvidia-uvm", "rb") as device:
            mapping = mmap.mmap(device.fileno(), 0, prot=mmap.PROT_READ)
        time.sleep(1)
    elif step.startswith("cache-"):
        shutil.copytree({str(EVIDENCE)!r} + "/" + step, cache, dirs_exist_ok=True)
    elif step.startswith("lib"):
        ctypes.CDLL("./" + step)
    elif step == "fork" and os.fork():
        sys.exit(os.wait()[1])
    elif step == "detach" and os.fork() == 0:
        os.closerange(0, 3)
        os.execv(sys.executable, [sys.executable, "program.py", "libcuda.so.1", "linger"])
    elif step == "linger":
        time.sleep(6)
"""


@pytest.fixture
def prove(tmp_path, stand_in_driver):
    driver = (stand_in_driver()["LD_LIBRARY_PATH"] / "libcuda.so.1").read_bytes()
    files = {"program.py": STAND_IN, "dev/nvidia-uvm": "x"}
    write(tmp_path, files | {"libcuda.so.1": driver, "libnvidia-ptxjitcompiler.so.1": driver})

    def call(line, *options):
        command = ["sh", "-c", line.replace("program", f"{shlex.quote(sys.executable)} program.py")]
        done = subprocess.run(
            [*ARCHGEN, "prove", "--json", *options, "--", *command], cwd=tmp_path, stdout=subprocess.PIPE
        )
        return done.returncode, json.loads(done.stdout)

    return call


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("echo noise; program init context; true", 0, "nothing was compiled"),
        ("program fork init context", 0, "nothing was compiled"),
        ("true", 3, "never used a GPU"),
        ("program libcuda.so.1", 3, "never used a GPU"),
        ("program init", 3, "no GPU context"),
        ("program init; CUDA_CACHE_PATH=mine program init context", 3, "moved or disabled"),
        ("CUDA_CACHE_DISABLE=1 program init context", 3, "moved or disabled"),
        ("program init; program CUDA_CACHE_PATH=mine context", 3, "moved or disabled"),
        ("program init; program CUDA_CACHE_DISABLE=1 context", 3, "moved or disabled"),
        ("program init fork unset context", 3, "moved or disabled"),
        ("program init OTHER=setting context", 0, "nothing was compiled"),
        ("program init context libnvidia-ptxjitcompiler.so.1", 3, "cached nothing"),
        ("program detach init context", 3, "outlived"),
        ("program init; (sleep 6; program) >/dev/null & program context", 3, "outlived"),
        ("program init; env -i program context", 3, "moved or disabled"),
        ("program cache-driver", 1, "compiled 1 unit"),
        ("program cache-nvrtc", 1, "through NVRTC"),
        ("program cache-driver; exit 7", 4, "exited with 7"),
        ("kill -9 $$", 4, "signal 9"),
    ],
)
def test_verdicts(prove, line, code, words):
    status, proof = prove(line)
    assert status == code, proof
    assert proof["verdict"] == {0: "clean", 1: "compiled", 3: "unknown", 4: "failed"}[code]
    assert proof["ok"] == (code == 0)
    assert words in proof["reason"]
    assert " ".join(proof) == "version verdict reason hint exit_code seconds compiled ignored ok excused"


@pytest.mark.slow
def test_it_says_what_was_compiled_and_what_was_excused(prove):
    line = "program init context cache-driver cache-nvrtc"
    status, proof = prove(line, "--ignore", "from_source")
    assert status == 1
    assert [unit["compiler"] for unit in proof["ignored"]] == ["nvrtc"]
    (unit,) = proof["compiled"]
    expected = {"compiler": "driver", "target": "compute_75", "kernels": ["_Z8from_ptxPi"], "bytes": 4122}
    assert unit.items() >= (expected | {"file": None, "package": None, "why": "untraced"}).items()
    assert prove(line, "--ignore", "from_*")[0] == 0


@pytest.mark.slow
def test_lenient_passes_nvrtc_and_fails_a_library_without_a_cubin(
    prove, tmp_path, stand_in_driver, monkeypatch
):
    for name, value in stand_in_driver().items():
        monkeypatch.setenv(name, str(value))
    entry = next(path for path in (EVIDENCE / "cache-driver").iterdir() if path.name != "index")
    ptx = entry.read_bytes().partition(b"HOST64sm_90")[2].partition(b"\0")[0]
    write(tmp_path, {"libstale.so": library(fatbins.container(fatbins.entry("compute_75", payload=ptx)))})
    status, proof = prove("program init libstale.so context cache-driver cache-nvrtc", "--lenient")
    assert status == 1
    assert [unit["compiler"] for unit in proof["excused"]] == ["nvrtc"]
    assert [unit["file"] for unit in proof["compiled"]] == [str(tmp_path / "libstale.so")]
    assert "code=sm_90" in proof["hint"]


def test_the_command_gets_a_private_cache_that_works(tmp_path):
    users = {"CUDA_CACHE_PATH": tmp_path, "CUDA_CACHE_DISABLE": 1, "CUDA_DISABLE_PTX_JIT": 1}
    output = run(*ARCHGEN, "prove", "--eager", "--", "env", env=users, expect=3).splitlines()
    assert {"CUDA_MODULE_LOADING=EAGER", "CUDA_CACHE_DISABLE=0"} <= set(output)
    assert not {f"CUDA_CACHE_PATH={tmp_path}", "CUDA_DISABLE_PTX_JIT=1"} & set(output)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_signals_reach_the_command(number):
    line = (
        "trap 'echo caught; exit 5' TERM INT; sleep 0.5; echo ready; for i in $(seq 300); do sleep 0.1; done"
    )
    with subprocess.Popen(
        [*ARCHGEN, "prove", "--", "sh", "-c", line],
        stderr=subprocess.PIPE,
        text=True,
        # A background job inherits an ignored SIGINT, and a shell cannot trap that.
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        assert process.stderr.readline() == "ready\n"
        process.send_signal(number)
        assert process.stderr.read() == "caught\n"
        assert process.wait() == 4


@pytest.mark.parametrize(
    ("link", "expected"), [("-pie", b"later"), ("-no-pie", b"later"), ("-static", b"at start")]
)
def test_an_environment_is_read_as_it_is_now_or_else_as_it_began(tmp_path, link, expected):
    source = """#include <stdlib.h>\n#include <unistd.h>\nextern char **environ;
        int main() { char c; setenv("SETTING", "later", 1); write(1, *environ, 1); return read(0, &c, 1); }"""
    run("gcc", link, "main.c", cwd=write(tmp_path, {"main.c": source}))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([tmp_path / "a.out"], env={"SETTING": "at start"}, **pipes) as process:
        process.stdout.read(1)
        assert procfs.environment(process.pid) == {b"SETTING": expected}
    assert procfs.environment(process.pid) is None


def test_no_command_is_bad_input(cli):
    assert cli("prove").code == 2
    assert cli("prove", "--", "/no/such/program").code == 2
