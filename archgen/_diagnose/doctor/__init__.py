"""Turn evidence about slow CUDA into ranked findings. Nothing in this package touches the machine."""

from typing import NamedTuple

from archgen._diagnose.doctor import jit, machine, trace
from archgen._diagnose.doctor.files import FileDiagnosis
from archgen._diagnose.prove import prove
from archgen._model.evidence import CacheSettings, Diagnosis, DoctorFinding, ProofVerdict, Run, StartUp, Trace


class Evidence(NamedTuple):
    """Everything that `doctor` gathered. A part is None if it was not asked for, or could not be gathered."""

    cache: CacheSettings
    start_up: StartUp | None = None
    files: FileDiagnosis | None = None
    run: Run | None = None
    trace: Trace | None = None
    doubts: tuple[str, ...] = ()  # why evidence that was asked for could not be gathered
    driver_findings: tuple[DoctorFinding, ...] = ()  # why the driver does not start


def diagnose(evidence: Evidence) -> Diagnosis:
    """Rank the findings: first failures, JIT and what makes JIT recur; then other delays, longest first."""
    checked = ["the JIT cache's settings"]
    doubts = list(evidence.doubts)
    leading_findings = [*evidence.driver_findings, *jit.forced_jit(evidence.cache)]
    delays: list[DoctorFinding] = []
    command_failure = None
    needs_cache = True
    compiled_bytes = 0

    if evidence.files:
        checked.append("the files' cubins")
        leading_findings += evidence.files.findings
        doubts += evidence.files.doubts

    if run := evidence.run:
        proof = prove(run)
        compiled_bytes = sum(unit.bytes for unit in proof.compiled)
        is_conclusive = proof.verdict in (ProofVerdict.CLEAN, ProofVerdict.COMPILED)
        needs_cache = bool(leading_findings or compiled_bytes) or not is_conclusive
        leading_findings += jit.compiled_in_run(proof)
        delays += machine.starved_gpu(run)
        if proof.verdict is ProofVerdict.FAILED:
            command_failure = proof.reason
        if proof.verdict is ProofVerdict.UNKNOWN:
            doubts.append(f"{proof.reason}; {proof.remedy}")
        elif run.had_context:
            checked.append("JIT during the run")
            if run.samples:
                checked.append("GPU and CPU use during the run")

    # A run that left nothing in the cache has no use for it, so a broken cache does not slow it down.
    if needs_cache:
        leading_findings += jit.broken_cache(evidence.cache, compiled_bytes)

    if start_up := evidence.start_up:
        checked.append(f"driver start ({start_up.init_seconds:.2f} s)")
        checked.append(f"context creation ({start_up.context_seconds:.2f} s)")
        delays += machine.slow_start(start_up)

    if evidence.trace and evidence.trace.calls:
        checked.append(f"{len(evidence.trace.calls):,} CUDA calls in the trace")
        delays += trace.findings_in(evidence.trace)
    elif evidence.trace:
        doubts.append("the trace has no CUDA calls; profile with ProfilerActivity.CUDA")

    delays.sort(key=lambda finding: finding.seconds or 0, reverse=True)
    return Diagnosis(
        findings=(*leading_findings, *delays),
        checked=tuple(checked),
        could_not_tell=tuple(dict.fromkeys(doubts)),
        command_failure=command_failure,
    )
