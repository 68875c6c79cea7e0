"""Findings that are not JIT: a driver that is slow to start, and a GPU that waits for the CPU."""

from collections.abc import Iterator
from statistics import fmean, median

from archgen._base.phrases import counted
from archgen._model.evidence import DoctorFinding, Run, StartUp

SLOW_START_SECONDS = 3.0  # a healthy single GPU takes about 0.4 s

_WORKING_PERCENT = 10  # GPU use from which the job counts as under way
_WAITING_PERCENT = 50  # GPU use below which the GPU counts as waiting
_MIN_WORKING_SAMPLES = 5
_MIN_STEADY_SECONDS = 2.0
_MIN_WAITING_SHARE = 0.35
# CPU use between these two counts as "held at one core".
_ONE_CORE_MIN = 0.7
_ONE_CORE_MAX = 1.5


def slow_start(start_up: StartUp) -> Iterator[DoctorFinding]:
    """Yield a finding if the driver is slow to start even when it has no code to load."""
    seconds = start_up.init_seconds + start_up.context_seconds
    if seconds < SLOW_START_SECONDS:
        return
    evidence = [
        f"in a fresh process that loads no code, driver initialisation took {start_up.init_seconds:.1f} s"
        f" and context creation {start_up.context_seconds:.1f} s"
    ]
    if start_up.persistent is False:
        evidence.append("persistence mode is off, so the driver sets the GPU up anew for each process")
        remedy = "have an administrator turn on persistence mode, by running nvidia-persistenced"
    elif start_up.gpus > 1 and start_up.init_seconds > start_up.context_seconds:
        evidence.append(f"the driver initialises all {start_up.gpus} visible GPUs")
        remedy = "name only the GPUs that the job needs in CUDA_VISIBLE_DEVICES"
    else:
        remedy = "look for other processes on the GPU with nvidia-smi, and for Xid errors in the kernel log"
    yield DoctorFinding(
        kind="slow-start",
        title="Not JIT: the driver itself is slow to start",
        evidence=tuple(evidence),
        remedy=remedy,
        seconds=seconds,
    )


def starved_gpu(run: Run) -> Iterator[DoctorFinding]:
    """Yield a finding if the GPU often waits while the command keeps about one CPU core busy."""
    working_indexes = [
        index for index, sample in enumerate(run.samples) if sample.gpu_percent >= _WORKING_PERCENT
    ]
    if len(working_indexes) < _MIN_WORKING_SAMPLES:
        return
    # Leave out the program's start-up and shut-down.
    steady_samples = run.samples[working_indexes[0] : working_indexes[-1] + 1]
    duration = steady_samples[-1].seconds - steady_samples[0].seconds
    waiting_samples = [sample for sample in steady_samples if sample.gpu_percent < _WAITING_PERCENT]
    waiting_share = len(waiting_samples) / len(steady_samples)
    if duration < _MIN_STEADY_SECONDS or waiting_share < _MIN_WAITING_SHARE:
        return
    # CPU use counts only while the GPU waits: a process that waits for a busy GPU spins on one core too.
    cores = median(sample.cpu_cores for sample in waiting_samples)
    if not _ONE_CORE_MIN <= cores <= _ONE_CORE_MAX:
        return

    gpu_percents = [sample.gpu_percent for sample in steady_samples]
    remedy = "prepare input in more loader threads or processes (in PyTorch, the DataLoader's num_workers)"
    if run.cores == 1:
        remedy = f"give the job more cores, then {remedy}"
    yield DoctorFinding(
        kind="starved",
        title="Not JIT: the GPU waits while the process is held at one core",
        evidence=(
            f"over {duration:.1f} s, GPU use went between {min(gpu_percents)}% and {max(gpu_percents)}%,"
            f" and was under {_WAITING_PERCENT}% for {waiting_share:.0%} of the time",
            f"meanwhile the command used {cores:.1f} of {counted(run.cores, 'core')}",
        ),
        remedy=remedy,
        seconds=round(duration * (1 - fmean(gpu_percents) / 100), 2),
    )
