"""The stand-in and its shadow toolkit. `--dryrun` shows what nvcc was given without compiling."""

import os
import re
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from support import ARCHGEN, run, targets_in, write
from support.cuda import NVCC, kernel_source

pytestmark = pytest.mark.nvcc


def images(steps):
    return sorted(f"{kind}{number}" for kind, number in re.findall(r"kind=(\w+),sm=(\w+)", steps))


@pytest.fixture
def stand_in(build):
    return build("echo $NVCC").out.strip()


def test_every_source_of_flags_is_steered_without_the_command(folder, stand_in):
    write(folder, {"flags.rsp": '-gencode arch=compute_90a,code=sm_90a -DKEPT="a b"'})
    variables = {"NVCC_APPEND_FLAGS": "-arch=sm_75 -DAPPENDED", "TMPDIR": folder}
    steps = run(stand_in, "--dryrun", "-c", "k.cu", "-optf", "flags.rsp", env=variables)
    assert images(steps) == ["elf80", "elf90a", "ptx80"]
    assert "KEPT=a b" in steps
    assert "APPENDED" in steps
    assert not list(folder.glob("archgen-*"))

    assert images(run(stand_in, "--dryrun", "-dc", "-dlto", "k.cu")) == ["nvvm80", "nvvm90", "ptx90"]
    assert "__CUDA_ARCH_LIST__=800,900" in run(stand_in, "--dryrun", "-E", "-arch=all-major", "k.cu")
    assert "Could not open options file" in run(stand_in, "-optf", "missing", "k.cu", expect="failure")


def test_the_command_keeps_its_streams_and_archgen_inside_it_finds_the_toolkit(build):
    done = build(
        "cat; archgen flags --gpu T4 --format cmake; archgen build --gpu T4 -- printenv NVCC", input="hi\n"
    )
    echoed, flags, inner_stand_in = done.out.splitlines()
    assert done.code == 4
    assert echoed == "hi"
    assert flags == "75-real;75-virtual"
    assert f'"nvcc": "{NVCC}"' in (Path(inner_stand_in).parents[1] / "archgen-settings.json").read_text()


def test_two_builds_at_once_keep_their_own_journals(folder, build):
    write(folder, {"k.cu": kernel_source("k")})
    with ThreadPoolExecutor() as pool:
        builds = list(pool.map(lambda gpu: build(f"nvcc -fatbin k.cu -o {gpu}", gpus=gpu), ["T4", "H100"]))
    assert [done.code for done in builds] == [0, 0]
    assert [done.given["k.cu"] for done in builds] == ["sm_75 compute_75", "sm_90 compute_90"]
    assert [len(done.report["calls"]) for done in builds] == [1, 1]


def test_a_toolkit_laid_out_as_conda_s_behind_a_wrapper_that_looks_for_nvcc(folder, build, monkeypatch):
    files = {
        "bin/nvcc": f'#!/bin/sh\n[ -n "$AGAIN" ] && exec "{NVCC}" "$@"\nAGAIN=1 exec nvcc "$@"',
        "bin/python": "",
        "bin/ptxas": "",
        "lib/libcudart.so": "",
        "targets/x86_64-linux/include/cuda_runtime.h": "",
    }
    prefix = write(folder.parent / "an environment", files)
    (prefix / "bin/nvcc").chmod(0o755)
    monkeypatch.setenv("PATH", f"{prefix}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("CUDACXX", f"{prefix}/bin/nvcc -lineinfo")
    write(folder, {"k.cu": kernel_source("k")})
    done = build("echo $CUDA_HOME; $CUDACXX -fatbin k.cu", gpus="A100", timeout=60)
    assert done.code == 0, done.err
    assert targets_in(folder / "k.fatbin") == "sm_80 compute_80"
    shadow = Path(done.out.strip())
    assert (shadow / "lib64/libcudart.so").exists()
    assert (shadow / "bin/ptxas").exists()
    assert not (shadow / "bin/python").exists()


def test_a_shadow_that_a_cleaner_damaged_is_made_again(build, stand_in):
    (Path(stand_in).parents[1] / "archgen-settings.json").unlink()
    assert "settings are gone" in run(stand_in, "--version", expect=1)
    assert "release" in build("nvcc --version").out
    shutil.rmtree(Path(stand_in).parents[1])
    assert build("echo $NVCC").out.strip() == stand_in


def test_a_signal_reaches_nvcc(folder):
    slow = 'case "$*" in *slow.cu) touch begun; exec sleep 60;; esac'
    write(folder, {"bin/nvcc": f'#!/bin/sh\n{slow}\nexec "{NVCC}" "$@"'})
    (folder / "bin/nvcc").chmod(0o755)
    command = [*ARCHGEN, "build", "--gpu=T4", "--nvcc=bin/nvcc", "--", "nvcc", "-c", "slow.cu"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as running:
        while not (folder / "begun").exists() and running.poll() is None:
            time.sleep(0.01)
        descendants = psutil.Process(running.pid).children(recursive=True)
        running.send_signal(signal.SIGTERM)
        assert "signal 15" in running.communicate(timeout=30)[1]
    assert running.returncode == 4
    assert [process for process in descendants if process.is_running()] == []


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("--gpu T4", 2, "after `--`"),
        ("--gpu T4 touch -c ran", 2, "after `--`"),
        ("--gpu T4 -- no-such-program", 2, "cannot run it"),
        ("--gpu T4 --report no/folder/r.json -- touch ran", 2, "cannot write the report"),
        ("--gpu T4 --nvcc /no/nvcc -- touch ran", 2, "cannot run it"),
        ("--gpu K80 -- touch ran", 1, "too old"),
    ],
)
def test_a_slip_is_refused_before_the_build(folder, cli, line, code, words):
    result = cli("build", *line.split())
    assert result.code == code, result.err
    assert words in result.err
    assert not os.path.exists("ran")
