"""`--ignore`: globs for files and source names, and a record of what they excused."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase


class Ignore:
    def __init__(self, globs: Sequence[str]) -> None:
        self.globs = {glob: glob.removeprefix("./").rstrip("/") for glob in globs}
        self.used: set[str] = set()
        self.skipped: list[str] = []

    def skips(self, name: str) -> bool:
        """For the walk, which asks of each file and folder."""
        if matched := self.matches(name):
            self.skipped.append(name)
        return matched

    def matches(self, name: str) -> bool:
        """A glob may match the whole name, or its end from any folder or archive on."""
        if not self.globs or not name:
            return False
        name = name.rstrip("/")
        ends = [name, *(name[separator.end() :] for separator in re.finditer(r"[/\\!]", name))]
        hits = {glob for glob, bare in self.globs.items() if any(fnmatchcase(end, bare) for end in ends)}
        self.used |= hits
        return bool(hits)
