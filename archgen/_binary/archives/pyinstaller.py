"""The archive that PyInstaller puts inside a program."""

import io
import struct
import zlib
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from archgen._binary.archives.items import Item
from archgen._binary.archives.spool import Streamed
from archgen._binary.formats.source import DamageError, Slice, Source, c_string

_MAGIC = b"MEI\x0c\x0b\x0a\x0b\x0e"
_COOKIE = struct.Struct(">8xIII68x")  # ends the archive: its size, and its table's offset and size
# The size of the entry; a file's offset, stored size and size; whether it is packed; and its kind
_ENTRY = struct.Struct(">IIII?c")
_FILE_KINDS = (b"b", b"x", b"Z")  # a binary, data, a zip; the other kinds are bytecode, options and links
_LINK_KIND = b"n"
_CHUNK = 1 << 16
_MAX_LINK = 4096
_TAIL = 1 << 18  # a section table or a signature may follow the archive


class Bundle(NamedTuple):
    start: int
    items: list[Item]


def bundle_in(program: Source, earliest: int) -> Bundle | None:
    """The archive in a program whose own code ends at `earliest`, if it has one."""
    tail_at = max(earliest, program.size - _TAIL)
    magic_at = program.peek(tail_at, _TAIL).rfind(_MAGIC)
    if magic_at < 0:
        return None
    cookie_at = tail_at + magic_at
    size, table_at, table_size = program.unpack(_COOKIE, cookie_at, "PyInstaller's archive")
    start = cookie_at + _COOKIE.size - size
    archive = Slice(program, start, size, "PyInstaller's archive")
    table = Slice(archive, table_at, table_size, "PyInstaller's table of contents")
    return Bundle(start, list(_items(archive, table)))


def _items(archive: Source, table: Source) -> Iterator[Item]:
    position = 0
    while position < table.size:
        entry_size, offset, stored_size, size, is_packed, kind = table.unpack(_ENTRY, position, "an entry")
        if entry_size <= _ENTRY.size:
            raise DamageError("PyInstaller's table of contents is corrupt")
        name = c_string(table.read(position + _ENTRY.size, entry_size - _ENTRY.size)).replace("\\", "/")
        stored = Slice(archive, offset, stored_size, name)
        if kind in _FILE_KINDS:
            yield Item(name, open=partial(_contents, stored, size, is_packed))
        elif kind == _LINK_KIND:
            yield Item(name, link=c_string(_contents(stored, size, is_packed).peek(0, _MAX_LINK)))
        position += entry_size


def _contents(stored: Source, size: int, is_packed: bool) -> Source:
    if not is_packed:
        return stored
    return Streamed(io.BufferedReader(_ZlibStream(stored)), size)


class _ZlibStream(io.RawIOBase):
    def __init__(self, packed: Source) -> None:
        self._chunks = packed.chunks(0, packed.size, _CHUNK)
        self._decompressor = zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._decompressor.eof:
            packed = self._decompressor.unconsumed_tail or next(self._chunks, b"")
            if data := self._decompressor.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not packed and not self._decompressor.eof:
                raise EOFError("it ends too soon")
        return 0
