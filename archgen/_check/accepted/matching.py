"""Findings that someone has looked at and lets pass."""

import logging
from collections import Counter
from collections.abc import Iterable

from archgen._catalog.libraries import base_name
from archgen._check.accepted.entries import AcceptedEntry, Matcher, Subject, file_names, package_names
from archgen._check.accepted.patterns import PatternIndex, prefix_of
from archgen._model.facts import UnitFacts
from archgen._model.findings import Finding

_log = logging.getLogger(__name__)


class Accepted:
    """The entries of one file. It remembers which of them were of use."""

    def __init__(self, entries: Iterable[AcceptedEntry] = ()) -> None:
        self.entries = tuple(entries)
        self._matchers = [Matcher(entry) for entry in self.entries if not entry.slip]
        self._indexes = _indexes(self._matchers)
        self._used: set[Matcher] = set()

    def split(
        self, findings: Iterable[Finding], package: str = "", whole: bool = False
    ) -> tuple[list[Finding], list[Finding]]:
        """What is left of the findings, and what of them is accepted, with the reasons of its entries."""
        if not self._matchers:
            return list(findings), []
        kept: list[Finding] = []
        accepted: list[Finding] = []
        for finding in findings:
            subject = Subject(
                finding.gpu, finding.cause, finding.outcome, str(finding.location), package, whole
            )
            for reason, units in self._units_by_reason(subject, finding.units).items():
                if reason is None:
                    kept.append(finding._replace(units=tuple(units)))
                else:
                    accepted.append(finding._replace(units=tuple(units), accepted_because=reason))
        return kept, accepted

    def covers(self, subject: Subject, identity: str) -> bool:
        return self._reason(self._numbers_for(subject), subject, identity) is not None

    def used(self) -> list[AcceptedEntry]:
        return [matcher.entry for matcher in self._matchers if matcher in self._used]

    def unused(self) -> list[Matcher]:
        """The entries that matched nothing, although they have no slip."""
        return [matcher for matcher in self._matchers if matcher not in self._used]

    def stale(self, caveat: str = "") -> list[str]:
        """A warning for each entry that accepted nothing. `caveat` ends those that advise removing it."""
        warnings = [f"{entry.place}: {entry.slip}" for entry in self.entries if entry.slip]
        for matcher in self.unused():
            fact = f"{matcher.entry.place}: the entry for {matcher.entry.subject} matches no finding"
            warnings.append(f"{fact}; remove it if that is cured{caveat}")
        return warnings

    def _units_by_reason(
        self, subject: Subject, units: tuple[UnitFacts, ...]
    ) -> dict[str | None, list[UnitFacts]]:
        """Those that no entry covers are under None."""
        numbers = self._numbers_for(subject)
        if not units:
            return {self._reason(numbers, subject, ""): []}
        by_reason: dict[str | None, list[UnitFacts]] = {}
        for unit in units:
            by_reason.setdefault(self._reason(numbers, subject, unit.identity), []).append(unit)
        return by_reason

    def _numbers_for(self, subject: Subject) -> set[int]:
        """Of the entries that are filed by package or file, those that cover the subject."""
        numbers = {
            *self._indexes["package"].candidates(package_names(subject.package)),
            *self._indexes["file"].candidates(file_names(subject.path)),
        }
        return {number for number in numbers if self._matchers[number].covers_all_but_units(subject)}

    def _reason(self, numbers: set[int], subject: Subject, identity: str) -> str | None:
        """The first reason that an entry for the unit gives; None if no entry covers the unit."""
        filed_by_unit = {
            number
            for number in self._indexes["unit"].candidates((identity, base_name(identity)))
            if self._matchers[number].covers_all_but_units(subject)
        }
        matchers = [self._matchers[number] for number in sorted(numbers | filed_by_unit)]
        covering = [matcher for matcher in matchers if matcher.covers_unit(identity)]
        if not covering:
            return None
        self._used.update(covering)
        for matcher in covering:
            place = matcher.entry.place
            _log.info("%s on %s: %s accepted by %s", subject.path, subject.gpu, identity or "it is", place)
        return next((matcher.entry.reason for matcher in covering if matcher.entry.reason), "")


def _indexes(matchers: list[Matcher]) -> dict[str, PatternIndex[int]]:
    """File each entry's number by package, file or unit: whichever it shares with the fewest others."""
    all_prefixes = [_prefixes_by_key(matcher) for matcher in matchers]
    sharers: Counter[tuple[str, str]] = Counter()
    for prefixes_by_key in all_prefixes:
        for key, prefixes in prefixes_by_key.items():
            sharers.update((key, prefix) for prefix in prefixes)

    indexes = {key: PatternIndex[int]() for key in ("package", "file", "unit")}
    for number, prefixes_by_key in enumerate(all_prefixes):
        crowding = {}
        for key, prefixes in prefixes_by_key.items():
            # Every finding is a candidate for a key that is left out, or that starts with `*`.
            crowding[key] = ("" in prefixes, max(sharers[key, prefix] for prefix in prefixes))
        best_key = min(crowding, key=crowding.__getitem__)
        for prefix in prefixes_by_key[best_key]:
            indexes[best_key].add(prefix, number)
    return indexes


def _prefixes_by_key(matcher: Matcher) -> dict[str, set[str]]:
    patterns_by_key = {
        "file": matcher.files.texts,
        "package": matcher.packages.texts,
        "unit": matcher.units.texts | matcher.sources,
    }
    return {key: set(map(prefix_of, patterns)) or {""} for key, patterns in patterns_by_key.items()}
