"""Read another tool's YAML as a stream: a cluster's node list is tens of megabytes, mostly unneeded."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import yaml

from archgen._base.errors import ArchgenError
from archgen._base.yaml_nodes import MAX_DEPTH, Parser

# The keys of a mapping to keep, each with the shape of its value. None keeps everything.
Shape = Mapping[str, "Shape"] | None

_HINT = "save it again, or as JSON"


def members_and_documents(
    pieces: Iterable[str], list_key: str, shape: Shape, path: str, lines_above: int = 0
) -> Iterator[Any]:
    """Yield each member of the list under `list_key` as soon as it is read, and then its document.

    In the document that is yielded, that list is empty.
    """
    stream = _Stream(pieces, path, lines_above)
    try:
        while not isinstance(event := stream.next_event(), yaml.StreamEndEvent):
            if isinstance(event, yaml.MappingStartEvent):
                document: dict[str, Any] = {}
                for key, start in stream.pairs(document):
                    if key == list_key and isinstance(start, yaml.SequenceStartEvent):
                        document[key] = []
                        for member in stream.members():
                            yield stream.value(member, shape, depth=2)
                    else:
                        stream.keep(document, key, start, shape, depth=1)
                yield document
            elif isinstance(event, yaml.NodeEvent) and (value := stream.value(event, shape, depth=1)):
                yield value
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "it holds a control character"
        raise stream.error(f"not valid YAML: {problem}", mark, _HINT) from None


class _Stream:
    """The parser's events, and the reading of values from them."""

    def __init__(self, pieces: Iterable[str], path: str, lines_above: int) -> None:
        self._pieces = filter(None, pieces)  # the parser would take an empty piece for the end
        self._path = path
        self._lines_above = lines_above
        self.next_event = Parser(self).get_event

    def read(self, _size: int) -> bytes:
        """Return the next piece. The parser calls this, as it takes this object for a file."""
        return next(self._pieces, "").encode("utf-8", "replace")

    def error(self, fact: str, mark: Any, hint: str) -> ArchgenError:
        place = f"{self._path}:{self._lines_above + mark.line + 1}" if mark else self._path
        return ArchgenError(fact, place=place, hint=hint)

    def members(self) -> Iterator[Any]:
        """Yield the event that starts each member of the current collection."""
        while not isinstance(event := self.next_event(), yaml.CollectionEndEvent):
            yield event

    def pairs(self, so_far: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        """Yield each key of the current mapping, and the event that starts its value."""
        for event in self.members():
            if not isinstance(event, yaml.ScalarEvent):
                raise self.error("a key is not plain text", event.start_mark, _HINT)
            if event.value in so_far:
                raise self.error(
                    "a key is repeated", event.start_mark, "put a line of --- between joined outputs"
                )
            yield event.value, self.next_event()

    def keep(self, mapping: dict[str, Any], key: str, start: Any, shape: Shape, depth: int) -> None:
        """Read a value into `mapping` if `shape` has its key, and otherwise skip the value."""
        if shape is None or key in shape:
            inner_shape = None if shape is None else shape[key]
            mapping[key] = self.value(start, inner_shape, depth + 1)
        elif key == "<<":
            raise self.error("YAML merges are not read here", start.start_mark, "save it as JSON")
        else:
            self._skip(start)

    def value(self, start: Any, shape: Shape, depth: int) -> Any:
        """Read the value that the event `start` begins. Every scalar is a string, and null is empty."""
        if isinstance(start, yaml.ScalarEvent):
            return "" if not start.style and start.value in ("null", "~") else start.value
        if isinstance(start, yaml.AliasEvent):  # no tool writes them
            raise self.error("YAML aliases are not read here", start.start_mark, "save it as JSON")
        if depth > MAX_DEPTH:
            raise self._too_deep(start)
        if isinstance(start, yaml.SequenceStartEvent):
            return [self.value(member, shape, depth + 1) for member in self.members()]
        mapping: dict[str, Any] = {}
        for key, value_start in self.pairs(mapping):
            self.keep(mapping, key, value_start, shape, depth)
        return mapping

    def _skip(self, start: Any) -> None:
        depth = 1 if isinstance(start, yaml.CollectionStartEvent) else 0
        while depth:
            event = self.next_event()
            if type(event) is yaml.ScalarEvent:  # most events are scalars, and this test is the quickest
                continue
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
                if depth > MAX_DEPTH:
                    raise self._too_deep(event)
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1

    def _too_deep(self, event: Any) -> ArchgenError:
        return self.error(f"nested deeper than the limit of {MAX_DEPTH}", event.start_mark, _HINT)
