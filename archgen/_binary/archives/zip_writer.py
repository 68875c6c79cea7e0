"""Copy a zip with some members replaced. The others keep their compressed bytes."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import BinaryIO

from archgen._binary.archives.records import restamped, stamp_of
from archgen._binary.archives.spool import Spool, lasting
from archgen._binary.archives.zips import UTF8_NAME, Archive
from archgen._binary.formats.source import BytesSource, DamageError, Source, crc_of

_RECORD = re.compile(r"[^/]+\.dist-info/RECORD")
_KEPT = ("compress_type", "create_system", "external_attr", "comment", "file_size", "compress_size", "CRC")
_LZMA_END_MARK = 2
_BLOCK, _DICTIONARY = 1 << 20, 1 << 15
_BLOCKS_AT_ONCE = 32


class _Info(zipfile.ZipInfo):
    """Keeps the bytes of its name, where zipfile would encode them anew."""

    def _encodeFilenameFlags(self) -> tuple[bytes, int]:
        return self.orig_filename.encode("utf-8" if self.flag_bits & UTF8_NAME else "cp437"), self.flag_bits


def copy_zip(archive: Archive, output: BinaryIO, replacements: Mapping[str, Source], threads: int) -> None:
    """Names, order, times and modes are the original's, so the same input gives the same bytes."""
    with zipfile.ZipFile(output, "w") as copy, ThreadPoolExecutor(threads) as pool:
        copy.comment, preamble = archive.comment, archive.preamble()
        output.writelines(preamble.chunks(0, preamble.size))
        stamps = dict(zip(replacements, pool.map(stamp_of, replacements.values()), strict=True))
        for member in archive.members:
            info = _Info(member.orig_filename, member.date_time)
            for name in _KEPT:
                setattr(info, name, getattr(member, name))
            new, stored = replacements.get(member.filename), archive.stored(member)
            if _RECORD.fullmatch(member.filename):
                old = archive.open(member)
                new = BytesSource(restamped(old.read(0, old.size), stamps))
                old.verify()
            info.flag_bits = member.flag_bits & (UTF8_NAME | _LZMA_END_MARK * (new is None))
            if new is not None:
                stored = new if member.compress_type == zipfile.ZIP_STORED else Spool(_deflated(new, pool))
                info.compress_type = zipfile.ZIP_STORED if stored is new else zipfile.ZIP_DEFLATED
                info.file_size, info.compress_size, info.CRC = new.size, stored.size, crc_of([new])
            # zipfile has no call that takes compressed bytes, so it is left only the directory to write.
            info.header_offset = output.tell()
            output.write(info.FileHeader())
            output.writelines(stored.chunks(0, stored.size))
            copy.filelist.append(info)
            copy.start_dir = output.tell()


def verify_zip(source: Source, threads: int) -> None:
    def verify(member: zipfile.ZipInfo) -> None:
        try:
            lasting(archive.open(member)).verify()
        except DamageError as error:
            raise DamageError(f"{member.filename}: {error.fact}") from None

    archive = Archive(source)
    only_plain = all(
        each.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in archive.members
    )
    with ThreadPoolExecutor(threads if only_plain else 1) as pool:
        list(pool.map(verify, sorted(archive.members, key=lambda each: -each.file_size)))


def _deflated(source: Source, pool: ThreadPoolExecutor) -> Iterator[bytes]:
    """One deflate stream, made of blocks that threads compress side by side."""
    starts = range(0, max(source.size, 1), _BLOCK)
    for first in range(0, len(starts), _BLOCKS_AT_ONCE):
        yield from pool.map(partial(_deflated_block, source), starts[first : first + _BLOCKS_AT_ONCE])


def _deflated_block(source: Source, start: int) -> bytes:
    before = max(0, start - _DICTIONARY)
    packer = zlib.compressobj(wbits=-zlib.MAX_WBITS, zdict=source.read(before, start - before))
    is_last = start + _BLOCK >= source.size
    return packer.compress(source.peek(start, _BLOCK)) + packer.flush(
        zlib.Z_FINISH if is_last else zlib.Z_SYNC_FLUSH
    )
