"""Entries as YAML. It is all ASCII, and so fits into a file of any encoding."""

import json
import re
from collections.abc import Iterable, Iterator

from archgen._check.accepted.entries import AcceptedEntry
from archgen._check.accepted.reading import ENTRY_KEYS

HEADING = """\
# Findings that `archgen --accept` lets pass. Say why in each `reason`.
# An entry covers a finding if every one of its keys agrees; `*` matches any text in a name.
version: 1
"""

_WIDEST_LIST = 90


def accepted_text(entries: Iterable[AcceptedEntry]) -> str:
    """A whole new file."""
    lines = block_lines(entries, indent="  ")
    return HEADING + ("accept:\n" + lines if lines else "accept: []\n")


def block_lines(entries: Iterable[AcceptedEntry], indent: str) -> str:
    """Members of a list that has a dash for each."""
    lines = []
    for entry in entries:
        bullet = "-"
        for key, value in _written_fields(entry):
            lines.append(f"{indent}{bullet} {key}:{_block_value(value, indent)}\n")
            bullet = " "
    return "".join(lines)


def flow_mapping(entry: AcceptedEntry) -> str:
    """A member of a list in brackets, quoted as JSON is."""
    pairs = []
    for key, value in _written_fields(entry):
        text = _quoted(value) if isinstance(value, str) else f"[{', '.join(map(_quoted, value))}]"
        pairs.append(f'"{key}": {text}')
    return "{" + ", ".join(pairs) + "}"


def _written_fields(entry: AcceptedEntry) -> Iterator[tuple[str, str | tuple[str, ...]]]:
    for key in ENTRY_KEYS:
        value = getattr(entry, key)
        if value or key == "reason":
            yield key, value if isinstance(value, tuple) else str(value)


def _block_value(value: str | tuple[str, ...], indent: str) -> str:
    if isinstance(value, str):
        return f" {_scalar(value)}"
    on_one_line = f" [{', '.join(map(_scalar, value))}]"
    if len(on_one_line) <= _WIDEST_LIST:
        return on_one_line
    return "".join(f"\n{indent}    - {_scalar(member)}" for member in value)


def _scalar(text: str) -> str:
    if re.fullmatch(r"\w([\w .+-]*\w)?", text, re.ASCII) and text.lower() != "null":
        return text
    return _quoted(text)


def _quoted(text: str) -> str:
    """YAML reads JSON's escapes, except for its pairs of surrogates."""
    return re.sub("[^ -~]", _escape, json.dumps(text, ensure_ascii=False))


def _escape(match: re.Match[str]) -> str:
    number = ord(match[0])
    return f"\\u{number:04x}" if number <= 0xFFFF else f"\\U{number:08x}"
