"""Why is CUDA slow here? Evidence in, ranked findings out; nothing here touches the machine."""

from typing import NamedTuple

from archgen._diagnose.doctor import jit, machine, trace
from archgen._diagnose.prove import prove
from archgen._model.code import Outcome
from archgen._model.evidence import CacheSettings, Diagnosis, Finding, Run, StartUp, Trace
from archgen._model.report import Check

_HARMLESS_KERNELS = ("*nopCudnnHardwareDetection*",)  # every user of cuDNN compiles this tiny probe


class Evidence(NamedTuple):
    cache: CacheSettings
    start_up: StartUp | None = None
    files: Check | None = None
    run: Run | None = None
    trace: Trace | None = None
    gaps: tuple[str, ...] = ()  # what was asked for and could not be gathered
    faults: tuple[Finding, ...] = ()  # met while gathering


def diagnose(evidence: Evidence) -> Diagnosis:
    cache, start_up, files, run, spans, *_ = evidence
    checked, doubts = ["the JIT cache's settings"], list(evidence.gaps)
    # JIT and what makes it recur come first; then the rest, dearest first.
    causes, costs = list(evidence.faults), list[Finding]()
    proof = prove(run, _HARMLESS_KERNELS) if run else None
    run = run._replace(compilations=proof.compiled) if run and proof else None
    causes += jit.forced(cache)
    if files:
        checked.append("the files' cubins")
        causes += jit.stale_files(files)
        problems = (problem for gpu in files.report.gpus for problem in gpu.problems)
        doubts += (f"{each.file}: {each.reason}" for each in problems if each.outcome is Outcome.UNKNOWN)
    if run and proof:
        causes += jit.compiled_in_run(run)
        costs += machine.starved_gpu(run)
        if proof.verdict == "unknown":
            doubts.append(f"{proof.reason}; {proof.hint}")
        elif run.had_context:
            checked.append("JIT during the run")
            if run.samples:
                checked.append("GPU and CPU use during the run")
    # A run that compiled nothing has no use for the cache, so a broken one is not its trouble.
    if not (proof and proof.verdict == "clean" and not causes):
        causes += jit.useless_cache(cache, run)
    if start_up:
        checked.append(f"driver start ({start_up.init_seconds:.2f} s)")
        checked.append(f"context creation ({start_up.context_seconds:.2f} s)")
        costs += machine.slow_start(start_up)
    if spans and spans.calls:
        checked.append(f"{len(spans.calls):,} CUDA calls in the trace")
        costs += trace.findings(spans)
    elif spans:
        doubts.append("the trace has no CUDA calls; profile with ProfilerActivity.CUDA")
    findings = (*causes, *sorted(costs, key=lambda finding: -(finding.seconds or 0)))
    failure = proof.reason if proof and proof.verdict == "failed" else None
    return Diagnosis(findings, tuple(checked), tuple(dict.fromkeys(doubts)), failure)
