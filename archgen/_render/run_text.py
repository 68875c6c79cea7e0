"""`archgen prove` and `archgen doctor`, for people."""

from archgen._base.phrases import counted, listed, shortened, size_text
from archgen._diagnose.prove import NO_KERNEL
from archgen._model.evidence import Compilation, Diagnosis, Proof
from archgen._model.ptx import short_name

_HEADLINES = {"clean": "no JIT", "compiled": "JIT", "unknown": "could not tell", "failed": "failed"}
_MOST_UNITS = 15


def proof_text(proof: Proof) -> str:
    lines = [f"{_HEADLINES[proof.verdict]}: {proof.reason}", *_units(proof.compiled)]
    if proof.ignored:
        lines += ["ignored:", *_units(proof.ignored)]
    return "\n".join([*lines, f"hint: {proof.hint}"] if proof.hint else lines)


def _units(compilations: tuple[Compilation, ...]) -> list[str]:
    lines = []
    for each in compilations[:_MOST_UNITS]:
        origin = "NVRTC" if each.compiler == "nvrtc" else each.target or "PTX"
        names = listed((shortened(short_name(kernel)) for kernel in each.kernels), 3)
        kernels = f"{counted(len(each.kernels), 'kernel')}: {names}" if names else NO_KERNEL
        lines.append(f"  from {origin:<12}{size_text(each.bytes):>9}  {kernels}")
    if rest := compilations[_MOST_UNITS:]:
        lines.append(f"  and {len(rest):,} more; --json lists them all")
    return lines


def diagnosis_text(diagnosis: Diagnosis) -> str:
    parts = [
        "\n".join(
            [
                f"{rank}. {finding.title}",
                *(f"   - {fact}" for fact in finding.evidence),
                f"   remedy: {finding.remedy}",
            ]
        )
        for rank, finding in enumerate(diagnosis.findings, 1)
    ]
    closing = [f"could not tell: {doubt}" for doubt in diagnosis.could_not_tell]
    if diagnosis.command_failure:
        closing.insert(0, f"failed: {diagnosis.command_failure}")
    if not parts and not closing:
        closing.append("nothing found")
    return "\n\n".join([*parts, "\n".join([*closing, f"checked: {'; '.join(diagnosis.checked)}"])])
