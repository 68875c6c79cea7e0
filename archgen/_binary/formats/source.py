"""Bytes that can be read at any offset, wherever they really are."""

import os
import struct
import zlib
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from archgen._base.errors import CannotTellError

MAX_READ = 1 << 30  # of one image or table
_CHUNK = 1 << 20
_READ_AHEAD = 8192


class DamageError(CannotTellError):
    """A file that contradicts itself or its format."""


class Source(ABC):
    size: int
    seeks_cheaply = True  # as against a compressed stream, which is best read once and forwards

    @abstractmethod
    def _read(self, offset: int, count: int) -> bytes: ...

    def verify(self) -> None:  # noqa: B027
        """Raise if a checksum over all of the bytes is wrong."""

    def require(self, offset: int, count: int, what: str) -> None:
        if offset < 0 or count < 0 or offset + count > self.size:
            raise DamageError(
                f"cut short or corrupt: {what} at {offset:#x} runs past the end ({self.size:#x})"
            )

    def read(self, offset: int, count: int, what: str = "data") -> bytes:
        """Exactly these bytes. Sizes come from the file, so they are checked before anything is allocated."""
        self.require(offset, count, what)
        if count > MAX_READ:
            raise DamageError(f"{what} at {offset:#x} is past the limit of {MAX_READ >> 30} GiB")
        return self._read(offset, count)

    def peek(self, offset: int, most: int) -> bytes:
        """As many of these bytes as there are."""
        return self._read(offset, min(most, self.size - offset)) if 0 <= offset < self.size else b""

    def unpack(self, layout: struct.Struct, offset: int, what: str) -> tuple[Any, ...]:
        return layout.unpack(self.read(offset, layout.size, what))

    def chunks(self, start: int, end: int, size: int = _CHUNK) -> Iterator[bytes]:
        for offset in range(start, end, size):
            yield self.read(offset, min(size, end - offset))

    def is_zeros(self, start: int, end: int) -> bool:
        return all(chunk.count(0) == len(chunk) for chunk in self.chunks(start, end))

    def table(self, layout: struct.Struct, offset: int, size: int) -> Iterator[tuple[Any, ...]]:
        """The records of a table, a piece at a time."""
        for chunk in self.chunks(offset, offset + size - size % layout.size, layout.size * 8192):
            yield from layout.iter_unpack(chunk)


class FileSource(Source):
    """Opens its file for each read, so that any number can be held, by any thread or process."""

    def __init__(self, path: str, size: int | None = None) -> None:
        self.path = path
        self._recent = (0, b"")  # headers come in runs, and one read serves many
        try:
            self.size = os.stat(path).st_size if size is None else size
        except (OSError, ValueError) as error:
            raise DamageError(f"cannot read it: {getattr(error, 'strerror', error)}") from None

    def _read(self, offset: int, count: int) -> bytes:
        start, data = self._recent
        if start <= offset and offset + count <= start + len(data):
            return data[offset - start : offset - start + count]
        data = self._fetch(offset, max(count, _READ_AHEAD))
        if len(data) < count:
            raise DamageError("it shrank while it was being read")
        if count <= _READ_AHEAD:
            self._recent = offset, data
        return data[:count]

    def _fetch(self, offset: int, count: int) -> bytes:
        try:
            descriptor = os.open(self.path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
            try:
                os.lseek(descriptor, offset, os.SEEK_SET)
                return os.read(descriptor, count)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise DamageError(f"cannot read it: {error.strerror}") from None


class BytesSource(Source):
    def __init__(self, data: bytes) -> None:
        self._data, self.size = data, len(data)

    def _read(self, offset: int, count: int) -> bytes:
        return self._data[offset : offset + count]


class Slice(Source):
    def __init__(self, whole: Source, start: int, size: int, what: str) -> None:
        whole.require(start, size, what)
        self.whole, self.start, self.size = whole, start, size
        self.seeks_cheaply = whole.seeks_cheaply

    def _read(self, offset: int, count: int) -> bytes:
        return self.whole._read(self.start + offset, count)


class Joined(Source):
    def __init__(self, pieces: Sequence[Source]) -> None:
        self._pieces, self._starts = pieces, [0, *accumulate(piece.size for piece in pieces)]
        self.size = self._starts[-1]

    def _read(self, offset: int, count: int) -> bytes:
        parts, end = [], offset + count
        while offset < end:
            index = bisect_right(self._starts, offset) - 1
            parts.append(self._pieces[index].peek(offset - self._starts[index], end - offset))
            offset += len(parts[-1])
        return b"".join(parts)


class Zeros(Source):
    def __init__(self, size: int) -> None:
        self.size = size

    def _read(self, offset: int, count: int) -> bytes:
        return bytes(count)


def crc_of(pieces: Iterable[Source]) -> int:
    crc = 0
    for piece in pieces:
        for chunk in piece.chunks(0, piece.size):
            crc = zlib.crc32(chunk, crc)
    return crc


def c_string(data: bytes, start: int = 0) -> str:
    end = data.find(b"\0", start)
    return data[start : end if end >= 0 else len(data)].decode(errors="replace")
