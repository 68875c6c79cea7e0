"""A new file, described as stretches of the old one and what takes the place of the others."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from archgen._binary.formats.source import BytesSource, Slice, Source, Zeros
from archgen._rewrite.editor.edit import LeftAloneError


class Splice(NamedTuple):
    start: int
    end: int
    pieces: Sequence[Source] = ()

    @property
    def growth(self) -> int:
        return size_of(self.pieces) - (self.end - self.start)


def size_of(pieces: Iterable[Source]) -> int:
    return sum(piece.size for piece in pieces)


def patch(offset: int, data: bytes) -> Splice:
    return Splice(offset, offset + len(data), [BytesSource(data)])


def padded(pieces: Sequence[Source], size: int) -> list[Source]:
    return [*pieces, Zeros(size - size_of(pieces))]


def aligned(offset: int, alignment: int) -> int:
    return offset + -offset % alignment


def moved(offset: int, splices: Iterable[Splice]) -> int:
    """Where a byte of the old file is in the new one."""
    return offset + sum(splice.growth for splice in splices if splice.end <= offset)


def spliced(source: Source, splices: Iterable[Splice]) -> list[Source]:
    pieces, position = list[Source](), 0
    for splice in sorted(splices, key=lambda each: each[:2]):
        if splice.start < position:
            raise LeftAloneError(f"its structures overlap at {splice.start:#x}")
        pieces += (Slice(source, position, splice.start - position, "the file"), *splice.pieces)
        position = splice.end
    return [*pieces, Slice(source, position, source.size - position, "the file")]


def chunks_of(pieces: Iterable[Source]) -> Iterator[bytes]:
    return (chunk for piece in pieces for chunk in piece.chunks(0, piece.size))
