"""Wheels and other zip files, read in place and never unpacked."""

import stat
import struct
import zipfile
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from archgen._binary.archives.items import MAX_MEMBER, Item
from archgen._binary.archives.spool import SourceFile, Streamed, as_damage
from archgen._binary.formats.source import DamageError, Slice, Source, crc_of

_LOCAL_HEADER = struct.Struct("<4s2xH18xHH")
UTF8_NAME = 0x800
_MAX_LINK = 4096
_WINDOW = 2 << 20  # how far back a read may go for free
_MOST_BOOKMARKS = 256  # of about 50 kB each


class Archive:
    def __init__(self, source: Source) -> None:
        self._source = source
        with as_damage("its zip directory is missing or corrupt"):
            self._zip = zipfile.ZipFile(SourceFile(source))
        self.comment = self._zip.comment
        self.members = self._zip.infolist()
        for member in (each for each in self.members if not each.flag_bits & UTF8_NAME):
            with suppress(UnicodeError):  # Info-ZIP stores UTF-8, and does not say so
                member.filename = member.filename.encode("cp437").decode()
        if sum(member.compress_size for member in self.members) > source.size:
            raise DamageError("its members overlap or run past its end")

    def preamble(self) -> Source:
        """What comes before the first member, such as the `#!` line of a Python application."""
        return Slice(self._source, 0, min((each.header_offset for each in self.members), default=0), "a zip")

    def items(self) -> Iterator[Item]:
        for member in self.members:
            if stat.S_ISLNK(member.external_attr >> 16) and member.file_size <= _MAX_LINK:
                yield Item(
                    member.filename, link=self.open(member).peek(0, _MAX_LINK).decode(errors="replace")
                )
            elif not member.filename.endswith("/") or member.file_size:
                yield Item(member.filename, partial(self.open, member))

    def open(self, member: zipfile.ZipInfo) -> Source:
        if member.flag_bits & 1:
            raise DamageError("it is encrypted")
        if member.file_size > MAX_MEMBER:
            raise DamageError(f"it is past the limit of {MAX_MEMBER >> 30} GiB for a member")
        stored = self.stored(member)
        if member.compress_type == zipfile.ZIP_DEFLATED:
            return _Inflated(stored, member)
        if member.compress_type == zipfile.ZIP_STORED:
            return _Stored(stored, member)
        with as_damage("it cannot be decompressed"):  # bzip2 or LZMA, which no wheel builder uses
            return Streamed(self._zip.open(member), member.file_size)

    def stored(self, member: zipfile.ZipInfo) -> Source:
        """A member's bytes as they lie in the zip."""
        at = member.header_offset
        magic, flags, name_size, extra_size = self._source.unpack(_LOCAL_HEADER, at, "a zip header")
        if magic != b"PK\3\4":
            raise DamageError(f"there is no zip header at {at:#x}")
        raw_name = self._source.read(at + _LOCAL_HEADER.size, name_size, "a zip header")
        name = raw_name.decode("utf-8" if flags & UTF8_NAME else "cp437", "replace")
        if name != member.orig_filename:
            raise DamageError(f"the zip's directory and its own header disagree on its name ({name!r})")
        start = at + _LOCAL_HEADER.size + name_size + extra_size
        return Slice(self._source, start, member.compress_size, "a zip member")


class _Stored(Slice):
    def __init__(self, stored: Source, member: zipfile.ZipInfo) -> None:
        super().__init__(stored, 0, member.file_size, "a zip member")
        self._member = member

    def verify(self) -> None:
        _check_crc(crc_of([self]), self._member)


class _Inflated(Source):
    """A deflate stream with bookmarks, so that a look back costs one stretch rather than the whole file."""

    seeks_cheaply = False

    def __init__(self, stored: Source, member: zipfile.ZipInfo) -> None:
        self.size = member.file_size
        self._stored, self._member = stored, member
        self._stretch = max(1 << 20, self.size // _MOST_BOOKMARKS)
        self._bookmarks: list[tuple[int, int, Any]] = [(0, 0, None)]  # bytes out, bytes in, zlib's state
        self._summed = self._crc = 0
        self._resume(0)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Inflated, (self._stored, self._member)  # zlib's state does not travel to another process

    def verify(self) -> None:
        self.peek(self.size - 1, 1)
        _check_crc(self._crc, self._member)

    def _read(self, offset: int, count: int) -> bytes:
        nearest = bisect_right(self._bookmarks, offset, key=lambda bookmark: bookmark[0]) - 1
        if offset < self._end - len(self._window) or self._bookmarks[nearest][0] > self._end:
            self._resume(nearest)
        while self._end < offset + count:
            del self._window[: max(0, len(self._window) - max(_WINDOW, self._end - offset))]
            self._inflate_more()
        start = len(self._window) - (self._end - offset)
        return bytes(memoryview(self._window)[start : start + count])

    def _resume(self, bookmark: int) -> None:
        self._end, self._taken, state = self._bookmarks[bookmark]
        self._zlib = state.copy() if state else zlib.decompressobj(-zlib.MAX_WBITS)
        self._window = bytearray()

    def _inflate_more(self) -> None:
        # Most members are only sniffed, so the first step is a small one.
        feed, most = (1 << 16, 1 << 20) if self._end else (1024, 512)
        data = self._stored.peek(self._taken, feed)
        with as_damage(f"its compressed data is corrupt after {self._end:#x}"):
            block = self._zlib.decompress(data, min(most, self.size - self._end))
        if not block and (self._zlib.eof or not data):
            raise DamageError(f"its compressed data ends at {self._end:#x}, short of its stated size")
        self._taken += len(data) - len(self._zlib.unconsumed_tail)
        self._window += block
        self._end += len(block)
        if self._end > self._summed:
            self._crc = zlib.crc32(memoryview(block)[self._summed - self._end :], self._crc)
            self._summed = self._end
        if self._end >= self._bookmarks[-1][0] + self._stretch:
            self._bookmarks.append((self._end, self._taken, self._zlib.copy()))


def _check_crc(crc: int, member: zipfile.ZipInfo) -> None:
    if crc != member.CRC:
        raise DamageError(f"bad CRC: the zip says {member.CRC:08x}, and the data gives {crc:08x}")
