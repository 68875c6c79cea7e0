"""`--accept-current`: today's findings, as an accepted-findings file."""

import json
import re
from collections.abc import Iterable

from archgen._catalog.libraries import lasting_name
from archgen._check.accepted.entries import AcceptedEntry, catalogue_name
from archgen._model.answer import Answer
from archgen._model.facts import Package
from archgen._model.fleet import Gpu
from archgen._model.results import AuditResult, CheckResult, PackageCause

_WIDEST_LIST = 90
_HEADING = """\
# Findings that `archgen --accept` lets pass. Say why in each `reason`.
# An entry covers a finding if every one of its keys agrees; `*` matches any text in a name.
version: 1
"""


def entries_for_check(result: CheckResult) -> list[AcceptedEntry]:
    """Unit by unit, so that another source file with the same fault is not let through."""
    identities: dict[tuple[AcceptedEntry, Gpu], set[str]] = {}
    for finding in result.findings:
        if finding.passes(result.policy):
            continue
        file = lasting_name(str(finding.location).rstrip("/"))
        entry = AcceptedEntry(files=(file,), code=finding.cause.value, outcome=finding.outcome)
        identities.setdefault((entry, finding.gpu), set()).update(unit.identity for unit in finding.units)
    return _merged(
        (entry._replace(units=tuple(sorted(units))), gpu) for (entry, gpu), units in identities.items()
    )


def entries_for_audit(result: AuditResult) -> list[AcceptedEntry]:
    """By package and library: the units of other people's code change with every release."""
    entries: list[tuple[AcceptedEntry, Gpu]] = []
    for row in result.rows:
        for package in row.packages:
            failing = [cause for cause in package.causes if cause.answer is not Answer.YES]
            entries += ((_entry_for(package.package, cause), row.gpu) for cause in failing)
    return _merged(entries)


def accepted_text(entries: Iterable[AcceptedEntry]) -> str:
    lines = []
    for entry in entries:
        bullet = "-"
        for key, value in entry._asdict().items():
            if key == "reason" or (value and key != "place"):
                lines.append(f"  {bullet} {key}:{_value(value)}\n")
                bullet = " "
    return _HEADING + ("accept:\n" + "".join(lines) if lines else "accept: []\n")


def _entry_for(package: Package, cause: PackageCause) -> AcceptedEntry:
    entry = AcceptedEntry(package=package.name, code=cause.cause.value, outcome=cause.outcome)
    if cause.whole:
        return entry
    files = {lasting_name(str(finding.location)) for finding in cause.findings}
    return entry._replace(files=tuple(sorted(files)), extent="part")


def _merged(entries: Iterable[tuple[AcceptedEntry, Gpu]]) -> list[AcceptedEntry]:
    """One entry for all the GPUs of which the same is said."""
    gpus: dict[AcceptedEntry, set[str]] = {}
    for entry, gpu in entries:
        gpus.setdefault(entry, set()).add(catalogue_name(gpu))
    return sorted(entry._replace(gpus=tuple(sorted(names))) for entry, names in gpus.items())


def _value(value: object) -> str:
    if not isinstance(value, tuple):
        return f" {_scalar(str(value))}"
    on_one_line = f" [{', '.join(map(_scalar, value))}]"
    if len(on_one_line) <= _WIDEST_LIST:
        return on_one_line
    return "".join(f"\n      - {_scalar(member)}" for member in value)


def _scalar(text: str) -> str:
    if re.fullmatch(r"\w([\w .+-]*\w)?", text, re.ASCII) and text.lower() != "null":
        return text
    # Escaped as JSON, which YAML reads too; a lone surrogate has no spelling there.
    return json.dumps(re.sub("[^\0-\ud7ff\ue000-\uffff]", "*", text))
