"""Run a command with a private, empty JIT cache, and record what it does with the GPU."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from archgen._base.errors import ArchgenError, CannotTellError
from archgen._gpu import nvml
from archgen._gpu.jit_cache import compilations_in
from archgen._gpu.processes import Processes
from archgen._model.evidence import Run, Sample

_GLANCE = 0.005  # a small program holds its context for about 0.1 s
_STARE = 0.1
_GRACE = 3.0  # for children to finish after the command has
_LARGEST_CACHE = 4 << 30  # that the driver allows
_COMPILER = b"libnvidia-ptxjitcompiler"

_Meter = Callable[[set[int]], int | None]


def watch(command: Sequence[str], *, eager: bool = False, sample: bool = False) -> Run:
    if sys.platform != "linux":
        raise CannotTellError(
            "a run can be watched only on Linux", hint="use `archgen check` on what it loads"
        )
    with tempfile.TemporaryDirectory(prefix="archgen-", ignore_cleanup_errors=True) as folder:
        # The cache's folder is not made here: that the driver makes it shows that it is in use.
        cache, logs = Path(folder, "cache").absolute(), Path(folder, "loader").absolute()
        logs.mkdir()
        started = time.monotonic()
        child = _start(command, cache, logs, eager)
        processes = Processes(child.pid, logs, cache)
        with signals_passed_to(child) as pause, ExitStack() as stack:
            meter = None
            with suppress(CannotTellError):
                meter = stack.enter_context(nvml.utilisation_meter()) if sample else None
            samples = tuple(_follow(child, processes, pause, meter))
            seconds = time.monotonic() - started
            while processes.any_running() and time.monotonic() < started + seconds + _GRACE:
                pause(_STARE / 4)
        return Run(
            child.returncode,
            round(seconds, 3),
            had_context=bool(processes.with_context),
            used_our_cache=cache.is_dir() and not processes.other_cache,
            loaded_compiler=any(_COMPILER in log.read_bytes() for log in logs.iterdir()),
            left_running=processes.any_running(),
            compilations=compilations_in(cache),
            samples=samples,
            cores=len(os.sched_getaffinity(0)),
        )


def _start(command: Sequence[str], cache: Path, logs: Path, eager: bool) -> "subprocess.Popen[bytes]":
    environment = os.environ | {
        "CUDA_CACHE_PATH": str(cache),
        "CUDA_CACHE_DISABLE": "0",
        "CUDA_CACHE_MAXSIZE": str(_LARGEST_CACHE),
        "LD_DEBUG": "files",
        "LD_DEBUG_OUTPUT": str(logs / "process"),
    }
    for name in ("CUDA_DISABLE_PTX_JIT", "CUDA_DISABLE_JIT"):  # these would hide what is being looked for
        environment.pop(name, None)
    if eager:
        environment["CUDA_MODULE_LOADING"] = "EAGER"
    try:
        return subprocess.Popen(command, env=environment, stdout=sys.stderr.fileno())
    except OSError as error:
        hint = "give a program and its arguments; for a shell line, use: -- sh -c '...'"
        raise ArchgenError(f"cannot run it: {error.strerror}", place=command[0], hint=hint) from None


def _follow(
    child: "subprocess.Popen[bytes]",
    processes: Processes,
    pause: Callable[[float], None],
    meter: _Meter | None,
) -> Iterator[Sample]:
    started = last = time.monotonic()
    cpu = 0.0
    while child.poll() is None:
        now = time.monotonic()
        due = now - last >= _STARE
        processes.look(thorough=due)
        if due:
            before, cpu = cpu, processes.cpu_seconds()
            if meter and processes.with_context and (percent := meter(processes.with_context)) is not None:
                yield Sample(round(now - started, 2), percent, round((cpu - before) / (now - last), 2))
            last = now
        pause(_STARE / 4 if processes.with_context else _GLANCE)


@contextmanager
def signals_passed_to(child: "subprocess.Popen[bytes]") -> Iterator[Callable[[float], None]]:
    """Gives a function that sleeps, and meanwhile hands signals on to the command."""
    passed = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2}

    def pause(seconds: float) -> None:
        received = signal.sigtimedwait(passed, seconds)
        # Ctrl-C comes from the kernel, not from a process, and has reached the command already.
        if received and (received.si_pid or received.si_signo not in (signal.SIGINT, signal.SIGQUIT)):
            child.send_signal(received.si_signo)

    before = signal.pthread_sigmask(signal.SIG_BLOCK, passed)
    try:
        yield pause
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
