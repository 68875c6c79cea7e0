"""Read an accepted-findings file, format 1."""

from yaml import Node

from archgen._base.errors import at
from archgen._base.text import read_text
from archgen._base.yaml_nodes import Document, is_blank, without_title
from archgen._check.accepted.entries import AcceptedEntry
from archgen._model.code import Outcome
from archgen._model.fleet import in_range

_MAX_MIB = 16
_FILE_KEYS = ("version", "accept")
_SYNONYMS = {"file": "files", "unit": "units", "source": "units", "sources": "units", "gpu": "gpus"}
_ENTRY_KEYS = (*AcceptedEntry._fields[:-1], *_SYNONYMS)
_EXAMPLE = "see what `--accept-current FILE` writes"


def read_entries(path: str) -> list[AcceptedEntry]:
    document = Document(without_title(read_text(path, _MAX_MIB), _FILE_KEYS), path)
    if document.root is None or is_blank(document.root):
        return []
    # The version first: a later format's keys would otherwise be reported as typing errors.
    for key, node in document.fields(document.root, "an accepted-findings file", None).items():
        if key.lower() == "version" and document.text(node, key) not in ("1", "1.0"):
            hint = "this archgen reads format 1; upgrade it, or correct the line"
            raise document.error(node, f"unknown format version '{node.value}'", hint)
    fields = document.fields(document.root, "an accepted-findings file", _FILE_KEYS)
    return [_entry(document, node) for node in document.items(fields["accept"])] if "accept" in fields else []


def _entry(document: Document, node: Node) -> AcceptedEntry:
    fields: dict[str, Node] = {}
    for key, value in document.fields(node, "an entry", _ENTRY_KEYS).items():
        if fields.setdefault(_SYNONYMS.get(key, key), value) is not value:
            raise document.error(value, f"'{key}' repeats another key of this entry", "keep one, with a list")

    def text(key: str) -> str:
        return document.text(fields[key], key) if key in fields else ""

    def texts(key: str) -> tuple[str, ...]:
        members = document.items(fields[key]) if key in fields else []
        if key in fields and not members:
            raise document.error(fields[key], f"'{key}' is an empty list", "remove the key, or the entry")
        return tuple(document.text(member, key) for member in members)

    outcomes = {outcome.value: outcome for outcome in Outcome}
    if text("outcome").lower() not in ("", *outcomes):
        raise document.error(
            fields["outcome"], f"'{text('outcome')}' is not an outcome", "write jit, fails or unknown"
        )
    if text("extent").lower() not in ("", "part", "whole"):
        raise document.error(fields["extent"], f"'{text('extent')}' is not an extent", "write part or whole")
    if text("only"):
        with at(document.place(fields["only"])):
            in_range(text("only"))
    entry = AcceptedEntry(
        package=text("package"),
        files=texts("files"),
        units=texts("units"),
        code=text("code").lower(),
        outcome=outcomes.get(text("outcome").lower()),
        extent=text("extent").lower(),
        gpus=texts("gpus"),
        only=text("only"),
        reason=text("reason"),
        place=document.place(node),
    )
    if not (entry.package or entry.files or entry.units or entry.code):
        raise document.error(node, "this entry names no package, file, unit or code", _EXAMPLE)
    return entry
