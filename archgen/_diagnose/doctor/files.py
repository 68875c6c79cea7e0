"""Findings about files that lack a cubin for a GPU. No other module of the doctor reads a check's result."""

from collections.abc import Iterator
from typing import NamedTuple

from archgen._base.phrases import counted, listed
from archgen._model.code import Outcome
from archgen._model.evidence import DoctorFinding
from archgen._model.report import Check, Problem

_MOST_FILES = 5
_KINDS_AND_TITLES = {
    Outcome.FAILS: ("no-image", "No code that this GPU can load"),
    Outcome.JIT: ("no-cubin", "No cubin for this GPU: the driver compiles PTX at start-up"),
}


class FileDiagnosis(NamedTuple):
    """What a check of the user's files adds to a diagnosis."""

    findings: tuple[DoctorFinding, ...]
    doubts: tuple[str, ...]  # what could not be judged, and why


def diagnose_files(check: Check) -> FileDiagnosis:
    """Sum up a check: one finding for all code that fails to load, and one for all that needs JIT."""
    doubts = []
    for report in check.report.gpus:
        for problem in report.problems:
            if problem.outcome is Outcome.UNKNOWN:
                doubts.append(f"{problem.file}: {problem.reason}")
    return FileDiagnosis(findings=tuple(_findings(check)), doubts=tuple(doubts))


def _findings(check: Check) -> Iterator[DoctorFinding]:
    for outcome, (kind, title) in _KINDS_AND_TITLES.items():
        evidence = []
        remedies = []
        for place, problems in _problems_by_place(check, outcome).items():
            targets = listed([" ".join(problem.targets) for problem in problems], 2)
            evidence.append(f"{place}: {counted(len(problems), 'unit')} with {targets}; {problems[0].reason}")
            remedies += [problem.remedy for problem in problems]
        if len(evidence) > _MOST_FILES:
            evidence = [*evidence[:_MOST_FILES], f"and {len(evidence) - _MOST_FILES:,} more"]
        if evidence:
            yield DoctorFinding(kind=kind, title=title, evidence=tuple(evidence), remedy=listed(remedies))


def _problems_by_place(check: Check, outcome: Outcome) -> dict[str, list[Problem]]:
    """The problems with this outcome, under keys of the form "FILE, on GPU"."""
    by_place: dict[str, list[Problem]] = {}
    for report in check.report.gpus:
        for problem in report.problems:
            if problem.outcome is outcome:
                by_place.setdefault(f"{problem.file}, on {report.gpu}", []).append(problem)
    return by_place
