"""Names in which `*` matches any text. Nothing else is special, as kernel and file names hold brackets."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Generic, TypeVar

_Item = TypeVar("_Item")


class Patterns:
    """Some patterns, of which one must match. Those without a `*` cost one look-up between them."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.texts = frozenset(patterns)
        self._globs = [re.sub(r"[?[]", r"[\g<0>]", text) for text in self.texts if "*" in text]

    def match(self, names: Iterable[str]) -> bool:
        for name in names:
            if name in self.texts or any(fnmatchcase(name, glob) for glob in self._globs):
                return True
        return False


class PatternIndex(Generic[_Item]):
    """Items that are filed under patterns, by the text before the first `*`."""

    def __init__(self) -> None:
        self._by_prefix: dict[str, list[_Item]] = {}
        self._prefix_lengths: set[int] = set()

    def add(self, pattern: str, item: _Item) -> None:
        prefix = prefix_of(pattern)
        self._by_prefix.setdefault(prefix, []).append(item)
        self._prefix_lengths.add(len(prefix))

    def candidates(self, names: Iterable[str]) -> Iterator[_Item]:
        """Every item whose pattern matches one of the names, and perhaps more. An item may come twice."""
        prefixes = {name[:length] for name in names for length in self._prefix_lengths}
        for prefix in prefixes:
            yield from self._by_prefix.get(prefix, ())


def prefix_of(pattern: str) -> str:
    return pattern.partition("*")[0]


def pattern_for(name: str) -> str:
    """The narrowest pattern that a file can hold: it keeps no outer spaces and no undecodable bytes."""
    return re.sub(r"\A\s+|\s+\Z|[\ud800-\udfff]+", "*", name)
