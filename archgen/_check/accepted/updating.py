"""Bring an accepted-findings file up to date, in the encoding that it has, or leave it as it is."""

import gzip
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from archgen._base.errors import ArchgenError
from archgen._base.files import pending_file
from archgen._base.text import read_verbatim
from archgen._check.accepted.editing import edited
from archgen._check.accepted.entries import AcceptedEntry
from archgen._check.accepted.reading import MAX_MIB, read_entries
from archgen._check.accepted.writing import accepted_text

_WIDE_ENCODINGS = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
_BOM = "\ufeff"
_DOS_END_MARK = "\x1a"


class EntryCounts(NamedTuple):
    added: int
    kept: int = 0
    dropped: int = 0


class _SavedForm(NamedTuple):
    """How a text was saved. Bytes that are not UTF-8, such as Windows-1252's, pass through as they are."""

    encoding: str = "utf-8"
    before: str = ""
    after: str = ""
    is_gzipped: bool = False

    def bytes_of(self, text: str) -> bytes:
        data = (self.before + text + self.after).encode(self.encoding, "surrogateescape")
        return gzip.compress(data, mtime=0) if self.is_gzipped else data


def update(path: str, cured: Iterable[AcceptedEntry], new: Sequence[AcceptedEntry]) -> EntryCounts:
    """The file is read afresh, as someone may have edited it during a long run."""
    text, form = _read(path) if os.path.isfile(path) else ("", _SavedForm())
    if not text.strip():
        _replace(path, form.bytes_of(accepted_text(new)), new)
        return EntryCounts(added=len(new))

    before = _without_places(read_entries(path))
    to_remove = set(_without_places(cured)).intersection(before)
    if not new and not to_remove:
        return EntryCounts(added=0, kept=len(before))
    try:
        text, removed = edited(text, path, to_remove, new)
    except ArchgenError as error:
        raise _refusal(path, error.fact) from None
    kept = [entry for entry in before if entry not in removed]
    if new or removed:
        _replace(path, form.bytes_of(text), [*kept, *new])
    return EntryCounts(added=len(new), kept=len(kept), dropped=len(before) - len(kept))


def _read(path: str) -> tuple[str, _SavedForm]:
    decoded = read_verbatim(path, MAX_MIB)
    with open(path, "rb") as file:
        data = file.read()
    is_gzipped = data.startswith(b"\x1f\x8b")
    if is_gzipped:
        data = gzip.decompress(data)
    encoding = "utf-8"
    text = data.decode(encoding, "surrogateescape")
    if b"\0" in data:
        texts = {name: data.decode(name, "replace") for name in _WIDE_ENCODINGS}
        encoding = next((name for name in texts if texts[name].removeprefix(_BOM) == decoded), encoding)
        text = texts.get(encoding, text)
    body = text.removeprefix(_BOM).rstrip(_DOS_END_MARK)
    before = _BOM if text.startswith(_BOM) else ""
    return body, _SavedForm(encoding, before, text[len(before) + len(body) :], is_gzipped)


def _replace(path: str, data: bytes, expected: Sequence[AcceptedEntry]) -> None:
    """The new file takes the old one's place only if it reads as exactly the expected entries."""
    with pending_file(path) as pending:
        pending.file.write(data)
        pending.file.flush()
        try:
            entries = read_entries(pending.name)
        except ArchgenError as error:
            raise _refusal(path, error.fact) from None
        if _without_places(entries) != list(expected):
            raise _refusal(path, "its entries would not be the intended ones")
        pending.commit(None)


def _without_places(entries: Iterable[AcceptedEntry]) -> list[AcceptedEntry]:
    return [entry._replace(place="") for entry in entries]


def _refusal(path: str, why: str) -> ArchgenError:
    hint = "run `--accept-current` with a new file, and copy its entries into this one"
    return ArchgenError(
        f"left as it was, because once edited it would not read back: {why}", place=path, hint=hint
    )
