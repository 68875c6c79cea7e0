"""Findings about files that lack a cubin for a GPU. No other module of the doctor reads a check's result."""

from collections.abc import Iterator
from typing import NamedTuple

from archgen._base.phrases import counted, listed
from archgen._model.code import Outcome
from archgen._model.evidence import DoctorFinding
from archgen._model.findings import Finding
from archgen._model.results import CheckResult

_MOST_FILES = 5
_KINDS_AND_TITLES = {
    Outcome.FAILS: ("no-image", "No code that this GPU can load"),
    Outcome.JIT: ("no-cubin", "No cubin for this GPU: the driver compiles PTX at start-up"),
}


class FileDiagnosis(NamedTuple):
    """What a check of the user's files adds to a diagnosis."""

    findings: tuple[DoctorFinding, ...]
    doubts: tuple[str, ...]  # what could not be judged, and why


def diagnose_files(result: CheckResult) -> FileDiagnosis:
    """Sum up a check: one finding for all code that fails to load, and one for all that needs JIT."""
    unknown = [finding for finding in result.findings if finding.outcome is Outcome.UNKNOWN]
    doubts = tuple(f"{finding.location}: {finding.reason}" for finding in unknown)
    return FileDiagnosis(findings=tuple(_doctor_findings(result)), doubts=doubts)


def _doctor_findings(result: CheckResult) -> Iterator[DoctorFinding]:
    for outcome, (kind, title) in _KINDS_AND_TITLES.items():
        findings = [finding for finding in result.findings if finding.outcome is outcome]
        by_place: dict[str, list[Finding]] = {}
        for finding in findings:
            by_place.setdefault(f"{finding.location}, on {finding.gpu}", []).append(finding)
        evidence = [f"{place}: {_description(its_findings)}" for place, its_findings in by_place.items()]
        if len(evidence) > _MOST_FILES:
            evidence = [*evidence[:_MOST_FILES], f"and {len(evidence) - _MOST_FILES:,} more"]
        if evidence:
            remedies = tuple((finding.gpu, finding.remedy) for finding in findings)
            yield DoctorFinding(
                kind=kind, title=title, evidence=tuple(evidence), remedy="", remedies=remedies
            )


def _description(findings: list[Finding]) -> str:
    units = sum(len(finding.units) for finding in findings)
    if not units:
        return findings[0].reason
    targets = listed([" ".join(finding.targets) for finding in findings if finding.targets], 2)
    return f"{counted(units, 'unit')} with {targets}; {findings[0].reason}"
