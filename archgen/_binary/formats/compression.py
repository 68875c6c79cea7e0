"""The two ways in which a fat binary compresses an image."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from archgen._binary.formats.source import MAX_READ, BytesSource, DamageError, Source

LZ4, ZSTD = 0x2000, 0x8000

_STEP = 1 << 17
_SLACK = 1024  # so that a whole block is fed, and the first piece is a full one
_MOST_LZ4_RATIO = 255  # the format cannot do better


class Payload(NamedTuple):
    offset: int
    size: int
    packing: int  # 0, LZ4 or ZSTD
    unpacked_size: int
    part: tuple[int, int] | None = None  # a group member's offset and size, once unpacked

    @property
    def image_size(self) -> int:
        return self.part[1] if self.part else self.unpacked_size if self.packing else self.size


def zstd_module() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def pack(image: bytes, packing: int) -> bytes:
    if packing == ZSTD:
        return bytes(zstd_module().compress(image))
    if packing == LZ4:
        import lz4.block

        return bytes(lz4.block.compress(image, mode="high_compression", compression=4, store_size=False))
    return image


def unpack_whole(stored: bytes, payload: Payload) -> bytes:
    return b"".join(unpack(BytesSource(stored), payload._replace(offset=0), MAX_READ))


def unpack(source: Source, payload: Payload, step: int = _STEP) -> Iterator[bytes]:
    """The image in pieces, so that a question about its start does not pay for the rest."""
    start, size = payload.part or (0, MAX_READ)
    for piece in _pieces(source, payload, step):
        if wanted := piece[max(start, 0) : start + size]:
            yield wanted
        start -= len(piece)
        if start + size <= 0:
            return


def _pieces(source: Source, payload: Payload, step: int) -> Iterator[bytes]:
    corrupt = DamageError(f"the compressed image at {payload.offset:#x} is corrupt")
    if max(payload.size, payload.unpacked_size) > MAX_READ:
        raise DamageError(f"the image at {payload.offset:#x} is past the limit of {MAX_READ >> 30} GiB")
    if payload.packing == ZSTD:
        zstd, left = zstd_module(), payload.unpacked_size
        decoder, feed = (
            zstd.ZstdDecompressor(),
            source.chunks(payload.offset, payload.offset + payload.size, step + _SLACK),
        )
        while left:
            if decoder.eof or (data := next(feed, None) if decoder.needs_input else b"") is None:
                raise corrupt
            try:
                piece = decoder.decompress(data, min(left, step))
            except zstd.ZstdError:
                raise corrupt from None
            left -= len(piece)
            yield piece
    elif payload.packing == LZ4:
        import lz4.block

        if not 0 < payload.unpacked_size <= payload.size * _MOST_LZ4_RATIO:
            raise corrupt
        try:
            yield lz4.block.decompress(source.read(payload.offset, payload.size), payload.unpacked_size)
        except lz4.block.LZ4BlockError:
            raise corrupt from None
    elif payload.packing:
        raise corrupt
    else:
        yield from source.chunks(payload.offset, payload.offset + payload.size, step)
