"""The results of `archgen prove` and `archgen doctor`, for `--json`. Keys may be added, never changed."""

from archgen._model.answer import Answer
from archgen._model.evidence import CompiledUnit, Diagnosis, DoctorFinding, Proof
from archgen._render.data import VERSION, Data
from archgen._render.run_text import doctor_remedy


def proof_data(proof: Proof) -> Data:
    return VERSION | {
        "verdict": proof.verdict.value,
        "reason": proof.reason,
        "hint": proof.remedy,
        "exit_code": proof.exit_code,
        "seconds": proof.seconds,
        "compiled": [_unit_data(unit) for unit in proof.compiled],
        "ignored": [_unit_data(unit) for unit in proof.ignored],
        "ok": proof.answer is Answer.YES,
    }


def _unit_data(unit: CompiledUnit) -> Data:
    return {
        "compiler": unit.compiler,
        "target": unit.target,
        "kernels": list(unit.kernels),
        "bytes": unit.bytes,
    }


def diagnosis_data(diagnosis: Diagnosis) -> Data:
    return VERSION | {
        "findings": [_finding_data(finding) for finding in diagnosis.findings],
        "checked": list(diagnosis.checked),
        "could_not_tell": list(diagnosis.could_not_tell),
        "command_failure": diagnosis.command_failure,
        "ok": diagnosis.answer is Answer.YES,
    }


def _finding_data(finding: DoctorFinding) -> Data:
    return {
        "kind": finding.kind,
        "title": finding.title,
        "evidence": list(finding.evidence),
        "remedy": doctor_remedy(finding),
        "seconds": finding.seconds,
    }
