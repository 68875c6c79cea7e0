"""The results of `archgen prove` and `archgen doctor`, for `--json`. Keys may be added, never changed."""

from archgen._model.evidence import CompiledUnit, Diagnosis, DoctorFinding, Proof, ProofVerdict
from archgen._render.data import VERSION, Data


def proof_data(proof: Proof) -> Data:
    return VERSION | {
        "verdict": proof.verdict.value,
        "reason": proof.reason,
        "hint": proof.remedy,
        "exit_code": proof.exit_code,
        "seconds": proof.seconds,
        "compiled": [_unit_data(unit) for unit in proof.compiled],
        "ignored": [_unit_data(unit) for unit in proof.ignored],
        "ok": proof.verdict is ProofVerdict.CLEAN,
    }


def _unit_data(unit: CompiledUnit) -> Data:
    return {
        "compiler": unit.compiler,
        "target": unit.target,
        "kernels": list(unit.kernels),
        "bytes": unit.bytes,
    }


def diagnosis_data(diagnosis: Diagnosis, *, ok: bool) -> Data:
    return VERSION | {
        "findings": [_finding_data(finding) for finding in diagnosis.findings],
        "checked": list(diagnosis.checked),
        "could_not_tell": list(diagnosis.could_not_tell),
        "command_failure": diagnosis.command_failure,
        "ok": ok,
    }


def _finding_data(finding: DoctorFinding) -> Data:
    return {
        "kind": finding.kind,
        "title": finding.title,
        "evidence": list(finding.evidence),
        "remedy": finding.remedy,
        "seconds": finding.seconds,
    }
