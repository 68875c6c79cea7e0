"""The two ways in which a fat binary compresses an image."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from archgen._binary.formats.source import MAX_READ, BytesSource, DamageError, Source

# The flags by which a fat binary entry says how it is compressed.
LZ4 = 0x2000
ZSTD = 0x8000

_STEP = 1 << 17
_SLACK = 1024  # extra input, so that zstd gets a whole block and the first piece has its full size
_MAX_LZ4_RATIO = 255  # the LZ4 format cannot compress better than this


class Payload(NamedTuple):
    """Where an image's bytes are in a file, and how they are compressed."""

    offset: int
    size: int
    packing: int  # 0, LZ4 or ZSTD
    unpacked_size: int
    part: tuple[int, int] | None = None  # for a member of a concat group: its offset and size, once unpacked

    @property
    def image_size(self) -> int:
        """The size of the image once it is decompressed."""
        if self.part:
            return self.part[1]
        return self.unpacked_size if self.packing else self.size


def zstd_module() -> Any:
    """The standard library's zstd module, or its backport before Python 3.14."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def pack(image: bytes, packing: int) -> bytes:
    """Compress an image with LZ4 or ZSTD, or return it as it is if `packing` is 0."""
    if packing == ZSTD:
        return bytes(zstd_module().compress(image))
    if packing == LZ4:
        import lz4.block

        return bytes(lz4.block.compress(image, mode="high_compression", compression=4, store_size=False))
    return image


def unpack_whole(stored: bytes, payload: Payload) -> bytes:
    """Decompress a whole image. `stored` holds just the payload's bytes, already read from the file."""
    return b"".join(unpack(BytesSource(stored), payload._replace(offset=0), MAX_READ))


def unpack(source: Source, payload: Payload, step: int = _STEP) -> Iterator[bytes]:
    """Decompress an image in pieces, so that a caller who needs only its start can stop early."""
    start, size = payload.part or (0, MAX_READ)
    for piece in _pieces(source, payload, step):
        if wanted := piece[max(start, 0) : start + size]:
            yield wanted
        start -= len(piece)  # now counted from the next piece, and negative once the image has begun
        if start + size <= 0:
            return


def _pieces(source: Source, payload: Payload, step: int) -> Iterator[bytes]:
    """Decompress the whole payload, which for a concat group holds several images."""
    if max(payload.size, payload.unpacked_size) > MAX_READ:
        raise DamageError(f"the image at {payload.offset:#x} is past the limit of {MAX_READ >> 30} GiB")
    if payload.packing == ZSTD:
        yield from _zstd_pieces(source, payload, step)
    elif payload.packing == LZ4:
        yield _lz4_block(source, payload)
    elif payload.packing:
        raise _corrupt(payload)
    else:
        yield from source.chunks(payload.offset, payload.offset + payload.size, step)


def _zstd_pieces(source: Source, payload: Payload, step: int) -> Iterator[bytes]:
    zstd = zstd_module()
    decoder = zstd.ZstdDecompressor()
    input_chunks = source.chunks(payload.offset, payload.offset + payload.size, step + _SLACK)
    remaining = payload.unpacked_size
    while remaining:
        if decoder.eof:
            raise _corrupt(payload)
        data = next(input_chunks, None) if decoder.needs_input else b""
        if data is None:
            raise _corrupt(payload)
        try:
            piece = decoder.decompress(data, min(remaining, step))
        except zstd.ZstdError:
            raise _corrupt(payload) from None
        remaining -= len(piece)
        yield piece


def _lz4_block(source: Source, payload: Payload) -> bytes:
    import lz4.block

    if not 0 < payload.unpacked_size <= payload.size * _MAX_LZ4_RATIO:
        raise _corrupt(payload)
    try:
        image: bytes = lz4.block.decompress(source.read(payload.offset, payload.size), payload.unpacked_size)
    except lz4.block.LZ4BlockError:
        raise _corrupt(payload) from None
    return image


def _corrupt(payload: Payload) -> DamageError:
    return DamageError(f"the compressed image at {payload.offset:#x} is corrupt")
