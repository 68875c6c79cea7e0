"""`--accept-current`: today's findings, as an accepted-findings file."""

import json
import re
from collections.abc import Iterable

from archgen._catalog.libraries import lasting_name
from archgen._check.accepted.entries import Entry, catalogue_name
from archgen._model.audit import Audit, PackageReport
from archgen._model.fleet import Gpu
from archgen._model.report import Check

_HEADING = """\
# Findings that `archgen --accept` lets pass. Say why in each `reason`.
# An entry covers a finding if every one of its keys agrees; `*` matches any text in a name.
version: 1
"""


def entries_for_check(check: Check) -> list[Entry]:
    """Unit by unit, so that another source file with the same fault is not let through."""
    units: dict[tuple[Entry, Gpu], set[str]] = {}
    for each in (finding for finding in check.findings if not finding.passes(check.policy)):
        entry = Entry(
            files=(lasting_name(str(each.location).rstrip("/")),), code=each.code.value, outcome=each.outcome
        )
        units.setdefault((entry, each.gpu), set()).update(unit.identity for unit in each.units)
    return _merged((entry._replace(units=tuple(sorted(names))), gpu) for (entry, gpu), names in units.items())


def entries_for_audit(audit: Audit) -> list[Entry]:
    """By package and library: the units of other people's code change with every release."""

    def entry(report: PackageReport) -> Entry:
        cause = Entry(report.name, code=report.code, outcome=report.outcome)
        files = tuple(sorted(set(map(lasting_name, report.files))))
        return cause if report.whole else cause._replace(files=files, extent="part")

    return _merged((entry(each), gpu.gpu) for gpu in audit.gpus for each in gpu.packages if not each.ok)


def _merged(found: Iterable[tuple[Entry, Gpu]]) -> list[Entry]:
    gpus: dict[Entry, set[str]] = {}
    for entry, gpu in found:
        gpus.setdefault(entry, set()).add(catalogue_name(gpu))
    return sorted(entry._replace(gpus=tuple(sorted(names))) for entry, names in gpus.items())


def accepted_text(entries: Iterable[Entry]) -> str:
    lines = []
    for entry in entries:
        values = {
            key: value
            for key, value in entry._asdict().items()
            if key != "place" and (value or key == "reason")
        }
        for index, (key, value) in enumerate(values.items()):
            lines.append(f"  {' ' if index else '-'} {key}:{_value(value)}")
    return _HEADING + ("accept:\n" + "\n".join(lines) + "\n" if lines else "accept: []\n")


def _value(value: object) -> str:
    if not isinstance(value, tuple):
        return f" {_scalar(str(value))}"
    one_line = f" [{', '.join(map(_scalar, value))}]"
    return one_line if len(one_line) <= 90 else "".join(f"\n      - {_scalar(each)}" for each in value)


def _scalar(text: str) -> str:
    plain = re.fullmatch(r"\w([\w .+-]*\w)?", text, re.ASCII) and text.lower() != "null"
    # Escaped as JSON, which YAML reads too; a lone surrogate has no spelling there.
    return text if plain else json.dumps(re.sub("[^\0-\ud7ff\ue000-\uffff]", "*", text))
