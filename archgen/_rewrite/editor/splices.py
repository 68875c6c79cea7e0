"""Describe a new file as a list of replacements in the old one, so that neither is held in memory."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from archgen._binary.formats.source import BytesSource, Slice, Source, Zeros
from archgen._rewrite.editor.edit import CannotEditError


class Splice(NamedTuple):
    """Replaces the old file's bytes from `start` to `end` with `pieces`. With no pieces, it cuts them out."""

    start: int
    end: int
    pieces: Sequence[Source] = ()

    @property
    def growth(self) -> int:
        """How many bytes the splice adds to the file; negative if it removes some."""
        return size_of(self.pieces) - (self.end - self.start)


def size_of(pieces: Iterable[Source]) -> int:
    return sum(piece.size for piece in pieces)


def patch(offset: int, data: bytes) -> Splice:
    """A splice that overwrites bytes, and moves nothing."""
    return Splice(offset, offset + len(data), [BytesSource(data)])


def padded(pieces: Sequence[Source], size: int) -> list[Source]:
    """The pieces, followed by enough zeros to make `size` bytes."""
    return [*pieces, Zeros(size - size_of(pieces))]


def aligned(offset: int, alignment: int) -> int:
    """Round up to a multiple of `alignment`."""
    return offset + (-offset % alignment)


def moved(offset: int, splices: Iterable[Splice]) -> int:
    """Where a byte of the old file is in the new one."""
    return offset + sum(splice.growth for splice in splices if splice.end <= offset)


def spliced(source: Source, splices: Iterable[Splice]) -> list[Source]:
    """The pieces of the new file, in order. Raises CannotEditError if two splices overlap."""
    pieces: list[Source] = []
    position = 0
    for splice in sorted(splices, key=lambda splice: (splice.start, splice.end)):
        if splice.start < position:
            raise CannotEditError(f"its structures overlap at {splice.start:#x}")
        pieces += (Slice(source, position, splice.start - position, "the file"), *splice.pieces)
        position = splice.end
    return [*pieces, Slice(source, position, source.size - position, "the file")]


def chunks_of(pieces: Iterable[Source]) -> Iterator[bytes]:
    """Read the pieces in order, a chunk at a time."""
    return (chunk for piece in pieces for chunk in piece.chunks(0, piece.size))
