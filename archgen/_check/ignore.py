"""`--ignore`: globs for files and source names, and a record of what they passed over."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from archgen._model.facts import FileFacts, UnitGroup


class Ignore:
    def __init__(self, globs: Sequence[str]) -> None:
        self._patterns = {glob: glob.removeprefix("./").rstrip("/") for glob in globs}
        self._used: set[str] = set()
        self.ignored: list[str] = []

    def skips(self, name: str) -> bool:
        """For the walk, which asks about each file and folder."""
        is_ignored = self._matches(name)
        if is_ignored:
            self.ignored.append(name)
        return is_ignored

    def marked(self, file: FileFacts) -> FileFacts:
        """The file, with the units that a glob matches in groups of their own."""
        if not self._patterns:
            return file
        return file._replace(groups=tuple(part for group in file.groups for part in self._split(file, group)))

    def unused_globs(self) -> list[str]:
        return [glob for glob in self._patterns if glob not in self._used]

    def _split(self, file: FileFacts, group: UnitGroup) -> list[UnitGroup]:
        matching = [unit for unit in group.units if self._matches(unit.source) or self._matches(unit.member)]
        if not matching or not group.has_code:
            return [group]
        self.ignored += (f"{file.location}: {unit.name}" for unit in matching)
        numbers = {unit.number for unit in matching}
        others = tuple(unit for unit in group.units if unit.number not in numbers)
        if not others:
            return [replace(group, is_ignored=True)]
        # The group's bytes are known only as a sum, so they stay with one part.
        no_bytes = (0,) * len(group.images)
        ignored = replace(group, units=tuple(matching), image_bytes=no_bytes, is_ignored=True)
        return [replace(group, units=others), ignored]

    def _matches(self, name: str) -> bool:
        """A glob may match the whole name, or its end from any folder or archive on."""
        if not self._patterns or not name:
            return False
        name = name.rstrip("/")
        ends = [name, *(name[separator.end() :] for separator in re.finditer(r"[/\\!]", name))]
        is_matched = False
        for glob, pattern in self._patterns.items():
            if any(fnmatchcase(end, pattern) for end in ends):
                self._used.add(glob)
                is_matched = True
        return is_matched
