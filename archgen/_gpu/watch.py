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
from archgen._gpu.compilers import all_compiled_units, missed_a_ptxas
from archgen._gpu.jit_cache import compiled_units_in
from archgen._gpu.loader_logs import LoaderLog, LoaderLogs
from archgen._gpu.processes import ProcessTree
from archgen._model.evidence import Run, Sample

_FAST_POLL_SECONDS = 0.005  # until a context is seen: a small program holds its context for about 0.1 s
_SLOW_POLL_SECONDS = 0.025
_SAMPLE_SECONDS = 0.1  # between two samples, and between two searches for forks
_GRACE_SECONDS = 3.0  # how long the command's children get to finish after it has
_LARGEST_CACHE_BYTES = 4 << 30  # the most that the driver allows
_COMPILER_LIBRARY = "libnvidia-ptxjitcompiler"
_DRIVER_LIBRARY = "libcuda.so"


def watch(command: Sequence[str], *, eager: bool = False, sample: bool = False) -> Run:
    """Run the command to its end, with its output on stderr, and return what was observed.

    `eager` makes the driver also load the units that the run does not use. `sample` records GPU and CPU use.
    """
    if sys.platform != "linux":
        raise CannotTellError(
            "a run can be watched only on Linux", hint="use `archgen check` on the files that it loads"
        )
    with tempfile.TemporaryDirectory(prefix="archgen-", ignore_cleanup_errors=True) as folder:
        # The driver is left to create the cache's folder, so that its existence shows that it was used.
        cache = Path(folder, "cache").absolute()
        loader_logs = LoaderLogs(Path(folder, "loader").absolute())
        started = time.monotonic()
        child = _start(command, cache, loader_logs, eager=eager)
        processes = ProcessTree(child.pid, loader_logs, cache)
        # The thread that follows the logs starts once the signals are blocked, so that it never gets one.
        with signals_passed_to(child) as pause, loader_logs.followed(), ExitStack() as stack:
            meter = None
            if sample:
                with suppress(CannotTellError):
                    meter = stack.enter_context(nvml.utilisation_meter())
            samples = _follow_until_exit(child, processes, pause, meter)
            ended = time.monotonic()
            while processes.any_running() and time.monotonic() < ended + _GRACE_SECONDS:
                pause(_SLOW_POLL_SECONDS)
        left_running = processes.any_running()
        logs = loader_logs.read()
        return Run(
            exit_code=child.returncode,
            seconds=round(ended - started, 3),
            had_context=bool(processes.pids_with_context),
            used_our_cache=cache.is_dir() and not processes.used_other_cache,
            loaded_compiler=any(_has_loaded(log, _COMPILER_LIBRARY) for log in logs),
            left_running=left_running,
            compiled_units=all_compiled_units(compiled_units_in(cache), logs),
            samples=tuple(samples),
            cores=len(os.sched_getaffinity(0)),
            loaded_files=_loaded_files(logs, processes),
            missed_a_ptxas=missed_a_ptxas(logs),
        )


def _has_loaded(log: LoaderLog, library_name: str) -> bool:
    return any(os.path.basename(path).startswith(library_name) for path in log.libraries)


def _loaded_files(logs: Sequence[LoaderLog], processes: ProcessTree) -> tuple[str, ...]:
    """The logs name even a library that was loaded for a moment. The memory maps add the programs."""
    paths: list[str] = []
    for log in logs:
        if log.process.pid in processes.pids_with_context or _has_loaded(log, _DRIVER_LIBRARY):
            paths += log.libraries
    return tuple(dict.fromkeys((*paths, *sorted(processes.mapped_files))))


def _start(
    command: Sequence[str], cache: Path, loader_logs: LoaderLogs, *, eager: bool
) -> "subprocess.Popen[bytes]":
    environment = os.environ | {
        "CUDA_CACHE_PATH": str(cache),
        "CUDA_CACHE_DISABLE": "0",
        "CUDA_CACHE_MAXSIZE": str(_LARGEST_CACHE_BYTES),
        **loader_logs.variables,
    }
    # With JIT disabled, the run could not show what it would compile.
    for name in ("CUDA_DISABLE_PTX_JIT", "CUDA_DISABLE_JIT"):
        environment.pop(name, None)
    if eager:
        environment["CUDA_MODULE_LOADING"] = "EAGER"
    try:
        return subprocess.Popen(command, env=environment, stdout=sys.stderr.fileno())
    except OSError as error:
        hint = "give a program and its arguments; for a shell line, use: -- sh -c '...'"
        raise ArchgenError(f"cannot run it: {error.strerror}", place=command[0], hint=hint) from None


def _follow_until_exit(
    child: "subprocess.Popen[bytes]",
    processes: ProcessTree,
    pause: Callable[[float], None],
    meter: nvml.UtilisationMeter | None,
) -> list[Sample]:
    """Keep `processes` up to date until the command exits. Return the samples taken with the meter."""
    samples = []
    started = time.monotonic()
    last_sample_time = started
    last_cpu_seconds = 0.0
    while child.poll() is None:
        now = time.monotonic()
        sample_is_due = now - last_sample_time >= _SAMPLE_SECONDS
        processes.update(find_forks=sample_is_due)
        if sample_is_due:
            cpu_seconds = processes.cpu_seconds()
            cpu_cores = (cpu_seconds - last_cpu_seconds) / (now - last_sample_time)
            pids = processes.pids_with_context
            gpu_percent = meter(pids) if meter and pids else None
            if gpu_percent is not None:
                samples.append(
                    Sample(
                        seconds=round(now - started, 2),
                        gpu_percent=gpu_percent,
                        cpu_cores=round(cpu_cores, 2),
                    )
                )
            last_sample_time = now
            last_cpu_seconds = cpu_seconds
        pause(_SLOW_POLL_SECONDS if processes.pids_with_context else _FAST_POLL_SECONDS)
    return samples


@contextmanager
def signals_passed_to(child: "subprocess.Popen[bytes]") -> Iterator[Callable[[float], None]]:
    """Block the usual signals, and yield a function that sleeps and meanwhile passes them on to the child."""
    signals = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2}

    def pause(seconds: float) -> None:
        received = signal.sigtimedwait(signals, seconds)
        if received is None:
            return
        # Ctrl-C comes from the kernel, not from a process, and has reached the child already.
        is_from_keyboard = received.si_pid == 0 and received.si_signo in (signal.SIGINT, signal.SIGQUIT)
        if not is_from_keyboard:
            child.send_signal(received.si_signo)

    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    try:
        yield pause
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
