"""Someone else's YAML, as a stream: a cluster's nodes are tens of megabytes, and little of that matters."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import yaml

from archgen._base.errors import ArchgenError
from archgen._base.yaml_nodes import MAX_DEPTH, Parser

Shape = Mapping[str, "Shape"] | None  # the keys to keep, and what of each; None keeps all

_HINT = "save it again, or as JSON"


def members_and_documents(
    pieces: Iterable[str], list_key: str, shape: Shape, path: str, lines_above: int = 0
) -> Iterator[Any]:
    """Each member of a document's list as soon as it is read, and then the document, with that list empty."""
    stream = _Stream(pieces, path, lines_above)
    try:
        while not isinstance(event := stream.next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.MappingStartEvent):
                document: dict[str, Any] = {}
                for key, start in stream.pairs(document):
                    if key == list_key and isinstance(start, yaml.SequenceStartEvent):
                        document[key] = []
                        yield from (stream.value(member, shape, 2) for member in stream.members())
                    else:
                        stream.keep(document, key, start, shape, 1)
                yield document
            elif isinstance(event, yaml.NodeEvent) and (value := stream.value(event, shape, 1)):
                yield value
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "it holds a control character"
        raise stream.error(f"not valid YAML: {problem}", mark, _HINT) from None


class _Stream:
    def __init__(self, pieces: Iterable[str], path: str, lines_above: int) -> None:
        self._pieces, self._path, self._lines_above = filter(None, pieces), path, lines_above
        self.next = Parser(self).get_event

    def read(self, _size: int) -> bytes:
        """The parser's view of the pieces, as a file."""
        return next(self._pieces, "").encode("utf-8", "replace")

    def error(self, fact: str, mark: Any, hint: str) -> ArchgenError:
        place = f"{self._path}:{self._lines_above + mark.line + 1}" if mark else self._path
        return ArchgenError(fact, place=place, hint=hint)

    def members(self) -> Iterator[Any]:
        while not isinstance(event := self.next(), yaml.CollectionEndEvent):
            yield event

    def pairs(self, so_far: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        """Each key, and the event that starts its value."""
        for event in self.members():
            if not isinstance(event, yaml.ScalarEvent):
                raise self.error("a key is not plain text", event.start_mark, _HINT)
            if event.value in so_far:
                raise self.error(
                    "a key is repeated", event.start_mark, "put a line of --- between joined outputs"
                )
            yield event.value, self.next()

    def keep(self, mapping: dict[str, Any], key: str, start: Any, shape: Shape, depth: int) -> None:
        if shape is None or key in shape:
            mapping[key] = self.value(start, shape and shape[key], depth + 1)
        elif key == "<<":
            raise self.error("YAML merges are not read here", start.start_mark, "save it as JSON")
        else:
            self._skip(start)

    def value(self, start: Any, shape: Shape, depth: int) -> Any:
        if isinstance(start, yaml.ScalarEvent):
            return "" if not start.style and start.value in ("null", "~") else start.value
        if isinstance(start, yaml.AliasEvent):  # no tool writes them
            raise self.error("YAML aliases are not read here", start.start_mark, "save it as JSON")
        if depth > MAX_DEPTH:
            raise self._too_deep(start)
        if isinstance(start, yaml.SequenceStartEvent):
            return [self.value(member, shape, depth + 1) for member in self.members()]
        mapping: dict[str, Any] = {}
        for key, value in self.pairs(mapping):
            self.keep(mapping, key, value, shape, depth)
        return mapping

    def _skip(self, start: Any) -> None:
        depth = int(isinstance(start, yaml.CollectionStartEvent))
        while depth:
            event = self.next()
            if type(event) is not yaml.ScalarEvent:
                depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(
                    event, yaml.CollectionEndEvent
                )
                if depth > MAX_DEPTH:
                    raise self._too_deep(event)

    def _too_deep(self, event: Any) -> ArchgenError:
        return self.error(f"nested deeper than the limit of {MAX_DEPTH}", event.start_mark, _HINT)
