"""JSON and YAML: parse them leanly, and hand each object to the importer for its tool."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from archgen._base.errors import ArchgenError
from archgen._base.yaml_stream import Shape, members_and_documents
from archgen._fleet.scan.importers import kubernetes, resource_slices, slurm_json
from archgen._fleet.scan.importers.ledger import Ledger
from archgen._fleet.scan.importers.nested import text_at, value_at
from archgen._fleet.scan.records import Reading

YAML = re.compile(r"(?m)^(?:(?:apiVersion|kind): |(?:items|metadata): *$)")

_JSON = re.compile(r'(?m)^[ \t]*(?:\{|\[\s*\{)\s*"')
_BULK = ("managedFields", "annotations", "images", "conditions")  # most of a node's text, and of no use here
_NEEDED: Shape = {
    "apiVersion": None,
    "kind": None,
    "metadata": dict.fromkeys(("name", "labels", "continue", "remainingItemCount")),
    "spec": dict.fromkeys(("providerID", "taints", "driver", "nodeName", "pool", "devices")),
    "status": {"capacity": None, "allocatable": None, "nodeInfo": {"architecture": None}},
}
_HINT = "save `kubectl get nodes -o json`, `kubectl get resourceslices -o json` or `sinfo --json` again"


def split_json(text: str, place: str) -> tuple[dict[int, Any], str]:
    """The JSON documents in a text, by their first lines; and the text with blank lines in their places."""
    decoder = json.JSONDecoder(
        object_pairs_hook=lambda pairs: {key: value for key, value in pairs if key not in _BULK}
    )
    found, around, position, line = {}, [], 0, 1
    while start := _JSON.search(text, position):
        around.append(text[position : start.start()])
        line += around[-1].count("\n")
        try:
            found[line], position = decoder.raw_decode(text, start.end() - len(start[0].lstrip()))
        except json.JSONDecodeError as error:
            fact = f"not valid JSON: {error.msg}"
            raise ArchgenError(fact, place=f"{place}:{error.lineno}", hint=_HINT) from None
        except (RecursionError, ValueError):
            fact = "the JSON is nested too deeply, or has too long a number"
            raise ArchgenError(fact, place=place, hint=_HINT) from None
        around.append("\n" * text.count("\n", start.start(), position))
        line += len(around[-1])
    return found, "".join(around) + text[position:]


def read_json(found: dict[int, Any], ledger: Ledger) -> Iterator[Reading]:
    if found:
        ledger.take(min(found))
    yield from slurm_json.read(filter(slurm_json.recognises, found.values()), ledger.place)
    yield from _objects((each for each in found.values() if not slurm_json.recognises(each)), ledger.place)


def read_yaml(pieces: Iterable[str], lines_above: int, ledger: Ledger) -> Iterator[Reading]:
    def complete(value: Any) -> Any:
        # YAML has no closing bracket, but kubectl prints a list's kind after its items.
        if value_at(value, "items") is not None and "apiVersion" in value and "kind" not in value:
            raise ArchgenError("the list is cut short: it has no `kind`", place=ledger.place, hint=_HINT)
        return value

    ledger.take(lines_above + 1)
    values = members_and_documents(pieces, "items", _NEEDED, ledger.place, lines_above)
    return _objects(map(complete, values), ledger.place)


def _objects(documents: Iterable[Any], place: str) -> Iterator[Reading]:
    cards: set[str] = set()
    last_pages: dict[str, Any] = {}  # of each kind of list
    for document in documents:
        members = document if isinstance(document, list) else value_at(document, "items")
        if isinstance(members, list):
            last_pages[text_at(document, "kind")] = value_at(document, "metadata")
        for item in members if isinstance(members, list) else [document]:
            kind = text_at(item, "kind").lower()
            if kind == "resourceslice" or value_at(item, "spec", "driver"):
                yield from resource_slices.read(item, place, cards)
            elif value_at(item, "metadata") and kind in ("node", ""):
                yield from kubernetes.read_node(item, place)
            else:
                fact = "this is neither a Kubernetes Node, nor a ResourceSlice, nor Slurm's list of nodes"
                raise ArchgenError(fact, place=place, hint=_HINT)
    for page in (each for each in last_pages.values() if text_at(each, "continue")):
        remaining = text_at(page, "remainingItemCount") or "more"
        fact = f"this is one page of a longer list: {remaining} items remain"
        hint = (
            "put the later pages after it in this file, or use `kubectl get nodes -o json`, which joins them"
        )
        yield ArchgenError(fact, place=place, hint=hint)
