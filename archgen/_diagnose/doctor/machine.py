"""Findings that are not JIT: a driver that is slow to start, and a GPU that waits for the CPU."""

from collections.abc import Iterator
from statistics import fmean, median

from archgen._base.phrases import counted
from archgen._model.evidence import Finding, Run, StartUp

SLOW_START_SECONDS = 3.0  # a healthy single GPU takes about 0.4
_WORKING_PERCENT, _WAITING_PERCENT = 10, 50
_LEAST_SECONDS, _LEAST_WORKING_SAMPLES = 2.0, 5
_LEAST_WAITING_SHARE = 0.35
_ABOUT_ONE_CORE = (0.7, 1.5)


def slow_start(start: StartUp) -> Iterator[Finding]:
    seconds = start.init_seconds + start.context_seconds
    if seconds < SLOW_START_SECONDS:
        return
    evidence = [
        f"in a fresh process that loads no code, driver initialisation took {start.init_seconds:.1f} s"
        f" and context creation {start.context_seconds:.1f} s"
    ]
    if start.persistent is False:
        evidence.append("persistence mode is off, so the driver sets the GPU up anew for each process")
        remedy = "have an administrator turn on persistence mode, by running nvidia-persistenced"
    elif start.gpus > 1 and start.init_seconds > start.context_seconds:
        evidence.append(f"the driver initialises all {start.gpus} visible GPUs")
        remedy = "name only the GPUs that the job needs in CUDA_VISIBLE_DEVICES"
    else:
        remedy = "look for other processes on the GPU with nvidia-smi, and for Xid errors in the kernel log"
    yield Finding(
        "slow-start", "Not JIT: the driver itself is slow to start", tuple(evidence), remedy, seconds
    )


def starved_gpu(run: Run) -> Iterator[Finding]:
    working = [index for index, sample in enumerate(run.samples) if sample.gpu_percent >= _WORKING_PERCENT]
    if len(working) < _LEAST_WORKING_SAMPLES:
        return
    steady = run.samples[working[0] : working[-1] + 1]  # without start-up and shut-down
    duration = steady[-1].seconds - steady[0].seconds
    # Only these samples tell: a process that waits for a busy GPU spins on one core too.
    waiting = [sample for sample in steady if sample.gpu_percent < _WAITING_PERCENT]
    share = len(waiting) / len(steady)
    if duration < _LEAST_SECONDS or share < _LEAST_WAITING_SHARE:
        return
    cores = median(sample.cpu_cores for sample in waiting)
    if not _ABOUT_ONE_CORE[0] <= cores <= _ABOUT_ONE_CORE[1]:
        return
    use = [sample.gpu_percent for sample in steady]
    evidence = (
        f"over {duration:.1f} s, GPU use went between {min(use)}% and {max(use)}%, and was under"
        f" {_WAITING_PERCENT}% for {share:.0%} of the time",
        f"meanwhile the command used {cores:.1f} of {counted(run.cores, 'core')}",
    )
    remedy = "prepare input in more loader threads or processes (in PyTorch, the DataLoader's num_workers)"
    if run.cores == 1:
        remedy = f"give the job more cores, then {remedy}"
    lost = round(duration * (1 - fmean(use) / 100), 2)
    yield Finding(
        "starved", "Not JIT: the GPU waits while the process is held at one core", evidence, remedy, lost
    )
