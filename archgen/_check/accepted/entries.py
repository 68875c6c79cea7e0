"""Findings that someone has looked at and lets pass."""

import logging
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from archgen._base.phrases import listed
from archgen._catalog.gpus import find
from archgen._catalog.libraries import base_name, lasting_name
from archgen._model.code import Cause, Outcome, badness
from archgen._model.facts import UnitFacts
from archgen._model.findings import Finding
from archgen._model.fleet import Gpu, in_range
from archgen._model.versions import capability_in

_log = logging.getLogger(__name__)


class Subject(NamedTuple):
    """All of a finding that an entry can speak of, except its units."""

    gpu: Gpu
    cause: Cause
    outcome: Outcome
    path: str
    package: str = ""
    whole: bool = False


class AcceptedEntry(NamedTuple):
    """A key that is left out matches anything."""

    package: str = ""
    files: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    code: str = ""
    outcome: Outcome | None = None  # the worst that is accepted
    extent: str = ""  # "part": only while the rest of the package works
    gpus: tuple[str, ...] = ()
    only: str = ""  # the capabilities that the code is meant for: findings on other GPUs are accepted
    reason: str = ""
    place: str = ""

    @property
    def subject(self) -> str:
        return listed(filter(None, (self.package, *self.files, *self.units, self.code)), 3)

    def covers_all_but_units(self, subject: Subject) -> bool:
        if self.code not in ("", subject.cause) or (subject.whole and self.extent == "part"):
            return False
        return (
            self._covers_outcome(subject.outcome)
            and self._covers_package(subject.package)
            and self._covers_file(subject.path)
            and self._covers_gpu(subject.gpu)
        )

    def covers_unit(self, identity: str) -> bool:
        if not self.units or _matches(self.units, identity):
            return True
        # People write a source with its folder, which a binary does not record.
        sources = [base_name(unit) for unit in self.units if unit.endswith(".cu") and "*" not in unit]
        return base_name(identity) in sources

    def _covers_outcome(self, outcome: Outcome) -> bool:
        """What could not be read is accepted only by an entry that says so."""
        if Outcome.UNKNOWN in (outcome, self.outcome):
            return outcome is self.outcome or (self.outcome is None and bool(self.code))
        return self.outcome is None or badness(outcome) <= badness(self.outcome)

    def _covers_package(self, package: str) -> bool:
        from packaging.utils import canonicalize_name

        return not self.package or _matches([canonicalize_name(self.package)], canonicalize_name(package))

    def _covers_file(self, path: str) -> bool:
        return not self.files or _matches(self.files, lasting_name(path.rstrip("/")), base_name(path), path)

    def _covers_gpu(self, gpu: Gpu) -> bool:
        if self.only and in_range(self.only)(gpu.capability):
            return False
        return not self.gpus or any(_is_gpu(name, gpu) for name in self.gpus)


class Accepted:
    """The entries of one file. It remembers which of them were of use."""

    def __init__(self, entries: Iterable[AcceptedEntry] = ()) -> None:
        self.entries = tuple(entries)
        self._used: set[AcceptedEntry] = set()

    def split(
        self, findings: Iterable[Finding], package: str = "", whole: bool = False
    ) -> tuple[list[Finding], list[Finding]]:
        """What is left of the findings, and what of them is accepted."""
        kept: list[Finding] = []
        accepted: list[Finding] = []
        for finding in findings:
            subject = Subject(
                finding.gpu, finding.cause, finding.outcome, str(finding.location), package, whole
            )
            entries = self._entries_for(subject)
            if not entries:
                kept.append(finding)
            elif not finding.units:
                side = accepted if self._covers(entries, subject, "") else kept
                side.append(finding)
            else:
                units: dict[bool, list[UnitFacts]] = {False: [], True: []}
                for unit in finding.units:
                    units[self._covers(entries, subject, unit.identity)].append(unit)
                if units[False]:
                    kept.append(finding._replace(units=tuple(units[False])))
                if units[True]:
                    accepted.append(finding._replace(units=tuple(units[True])))
        return kept, accepted

    def covers(self, subject: Subject, identity: str) -> bool:
        return self._covers(self._entries_for(subject), subject, identity)

    def used(self) -> list[AcceptedEntry]:
        return [entry for entry in self.entries if entry in self._used]

    def stale(self) -> list[str]:
        return [
            f"{entry.place}: the entry for {entry.subject} matches no finding; remove it if that is cured"
            for entry in self.entries
            if entry not in self._used
        ]

    def _entries_for(self, subject: Subject) -> list[AcceptedEntry]:
        return [entry for entry in self.entries if entry.covers_all_but_units(subject)]

    def _covers(self, entries: Sequence[AcceptedEntry], subject: Subject, identity: str) -> bool:
        covering = [entry for entry in entries if entry.covers_unit(identity)]
        for entry in covering:
            _log.info(
                "%s on %s: %s accepted by %s", subject.path, subject.gpu, identity or "it is", entry.place
            )
        self._used.update(covering)
        return bool(covering)


def catalogue_name(gpu: Gpu) -> str:
    """The catalogue's name for a GPU, so that an entry outlives a change in how the fleet file spells it."""
    model = find(gpu.name)
    return model.name if model and model.capability == gpu.capability else gpu.name


def _matches(patterns: Iterable[str], *names: str) -> bool:
    """Only `*` is special, as kernel and file names hold brackets."""
    for pattern in patterns:
        if pattern in names:
            return True
        if "*" in pattern:
            escaped = re.sub(r"[?[]", r"[\g<0>]", pattern)
            if any(fnmatchcase(name, escaped) for name in names):
                return True
    return False


def _is_gpu(name: str, gpu: Gpu) -> bool:
    if capability := capability_in(name):
        return capability == gpu.capability
    return name.lower() == gpu.name.lower() or catalogue_name(gpu._replace(name=name)) == catalogue_name(gpu)
