"""Findings that someone has looked at and lets pass."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from archgen._base.phrases import listed
from archgen._catalog.gpus import find
from archgen._catalog.libraries import base_name, lasting_name
from archgen._model.code import Outcome, badness
from archgen._model.fleet import Gpu, in_range
from archgen._model.report import Problem
from archgen._model.versions import capability_in


class Entry(NamedTuple):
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

    def covers(self, gpu: Gpu, problem: Problem, package: str, whole: bool) -> bool:
        return (
            self._covers_outcome(problem)
            and not (whole and self.extent == "part")
            and self.code in ("", problem.code)
            and (not self.package or _matches([package_key(self.package)], package_key(package)))
            and (
                not self.files
                or _matches(
                    self.files, lasting_name(problem.file.rstrip("/")), base_name(problem.file), problem.file
                )
            )
            and (
                not self.units
                or _matches(self.units, problem.identity)
                or _is_source(self.units, problem.identity)
            )
            and (not self.gpus or any(_is_gpu(name, gpu) for name in self.gpus))
            and not (self.only and in_range(self.only)(gpu.capability))
        )

    def _covers_outcome(self, problem: Problem) -> bool:
        """What could not be read is accepted only by an entry that says so."""
        if Outcome.UNKNOWN in (problem.outcome, self.outcome):
            return problem.outcome is self.outcome or (self.outcome is None and bool(self.code))
        return self.outcome is None or badness(problem.outcome) <= badness(self.outcome)


class Accepted:
    """Remembers which entries were of use."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries = tuple(entries)
        self._used: set[Entry] = set()

    def covers(self, gpu: Gpu, problem: Problem, package: str = "", whole: bool = False) -> bool:
        covering = [entry for entry in self.entries if entry.covers(gpu, problem, package, whole)]
        self._used.update(covering)
        return bool(covering)

    def used(self) -> list[Entry]:
        return [entry for entry in self.entries if entry in self._used]

    def stale(self) -> list[str]:
        return [
            f"{entry.place}: the entry for {entry.subject} matches no finding; remove it if that is cured"
            for entry in self.entries
            if entry not in self._used
        ]


def package_key(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def requirement_key(requirement: str) -> str:
    """The key of the package that a line such as `Torch[extra]==2.14` asks for."""
    return package_key(re.split(r"[^\w.-]", requirement)[0])


def _matches(patterns: Iterable[str], *names: str) -> bool:
    """Only `*` is special, as kernel and file names hold brackets."""
    return any(
        name == pattern or ("*" in pattern and fnmatchcase(name, re.sub(r"[?[]", r"[\g<0>]", pattern)))
        for pattern in patterns
        for name in names
    )


def _is_source(patterns: Iterable[str], identity: str) -> bool:
    """People write a source with its folder, which a binary does not record."""
    return identity.endswith(".cu") and _matches(
        (base_name(each) for each in patterns if each.endswith(".cu") and "*" not in each),
        base_name(identity),
    )


def catalogue_name(gpu: Gpu) -> str:
    """The catalogue's, so that an entry outlives a change in how the fleet file spells it."""
    model = find(gpu.name)
    return model.name if model and model.capability == gpu.capability else gpu.name


def _is_gpu(name: str, gpu: Gpu) -> bool:
    if capability := capability_in(name):
        return capability == gpu.capability
    return name.lower() == gpu.name.lower() or catalogue_name(gpu._replace(name=name)) == catalogue_name(gpu)
