"""The results of `archgen prove` and `archgen doctor`, as text for people."""

from archgen._base.phrases import counted, listed, shortened, size_text
from archgen._diagnose.prove import NO_KERNEL
from archgen._model.evidence import CompiledUnit, Diagnosis, DoctorFinding, Proof, ProofVerdict
from archgen._model.ptx import short_name
from archgen._render.remedies import remedy_text

_HEADLINES = {
    ProofVerdict.CLEAN: "no JIT",
    ProofVerdict.COMPILED: "JIT",
    ProofVerdict.UNKNOWN: "could not tell",
    ProofVerdict.FAILED: "failed",
}
_MOST_UNITS = 15


def proof_text(proof: Proof) -> str:
    lines = [f"{_HEADLINES[proof.verdict]}: {proof.reason}", *_unit_lines(proof.compiled)]
    if proof.ignored:
        lines += ["ignored:", *_unit_lines(proof.ignored)]
    if proof.remedy:
        lines.append(f"hint: {proof.remedy}")
    return "\n".join(lines)


def _unit_lines(units: tuple[CompiledUnit, ...]) -> list[str]:
    lines = []
    for unit in units[:_MOST_UNITS]:
        origin = "NVRTC" if unit.compiler == "nvrtc" else (unit.target or "PTX")
        names = listed([shortened(short_name(kernel)) for kernel in unit.kernels], 3)
        kernels = f"{counted(len(unit.kernels), 'kernel')}: {names}" if names else NO_KERNEL
        lines.append(f"  from {origin:<12}{size_text(unit.bytes):>9}  {kernels}")
    if len(units) > _MOST_UNITS:
        lines.append(f"  and {len(units) - _MOST_UNITS:,} more; --json lists them all")
    return lines


def diagnosis_text(diagnosis: Diagnosis) -> str:
    paragraphs = [_finding_text(rank, finding) for rank, finding in enumerate(diagnosis.findings, 1)]
    closing_lines = []
    if diagnosis.command_failure:
        closing_lines.append(f"failed: {diagnosis.command_failure}")
    closing_lines += [f"could not tell: {doubt}" for doubt in diagnosis.could_not_tell]
    if not paragraphs and not closing_lines:
        closing_lines.append("nothing found")
    closing_lines.append(f"checked: {'; '.join(diagnosis.checked)}")
    paragraphs.append("\n".join(closing_lines))
    return "\n\n".join(paragraphs)


def doctor_remedy(finding: DoctorFinding) -> str:
    return finding.remedy or listed(remedy_text(remedy, gpu, "doctor") for gpu, remedy in finding.remedies)


def _finding_text(rank: int, finding: DoctorFinding) -> str:
    lines = [f"{rank}. {finding.title}"]
    lines += [f"   - {fact}" for fact in finding.evidence]
    lines.append(f"   remedy: {doctor_remedy(finding)}")
    return "\n".join(lines)
