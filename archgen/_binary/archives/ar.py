"""`ar` archives: GNU, BSD, thin, and Windows `.lib`."""

import os
import re
import struct
from collections.abc import Iterator

from archgen._binary.archives.spool import Spool
from archgen._binary.formats.sniff import AR_MAGIC as MAGIC
from archgen._binary.formats.sniff import THIN_MAGIC
from archgen._binary.formats.source import DamageError, FileSource, Slice, Source

HEADER = struct.Struct("16s32x10s2s")
_MAX_NAME = 4096


def members(archive: Source) -> Iterator[tuple[str, Source | DamageError]]:
    """Each member's name and bytes; a thin archive's member may be missing while the rest are there."""
    thin = archive.peek(0, 8) == THIN_MAGIC
    long_names = b""
    position, last_indexed = len(MAGIC), 0
    met: set[str] = set()  # a thin archive names an inner archive once for each of its members
    while position < archive.size:
        raw_name, raw_size, end_mark = archive.unpack(HEADER, position, "an archive member's header")
        if end_mark != b"`\n" or not raw_size.strip().isdigit():
            raise DamageError(f"the archive member's header at {position:#x} is corrupt")
        name, size, start = raw_name.rstrip(), int(raw_size), position + HEADER.size
        is_table = name.startswith(b"/") and not name[1:2].isdigit()
        if name == b"//":
            long_names = archive.read(start, size, "the table of names")
        elif name == b"/" and position == len(MAGIC):
            last_indexed = _last_indexed(Slice(archive, start, size, "the symbol index"))
        if thin and not is_table:
            text = _name(name, long_names)
            if text not in met:
                met.add(text)
                yield text, _thin_member(archive, text)
            size = 0
        elif bsd := re.fullmatch(rb"#1/(\d{1,4})", name):
            text = archive.read(start, int(bsd[1]), "a member's name").rstrip(b"\0").decode(errors="replace")
            yield text, Slice(archive, start + int(bsd[1]), size - int(bsd[1]), f"member {text}")
        elif not is_table:
            text = _name(name, long_names)
            yield text, Slice(archive, start, size, f"member {text}")
        archive.require(start, size, "an archive member")
        position = start + size + size % 2
    if last_indexed >= archive.size:
        raise DamageError(f"cut short: its symbol index names a member at {last_indexed:#x}, past the end")


def _name(field: bytes, long_names: bytes) -> str:
    if index := re.match(rb"/(\d+)", field):
        field = re.split(rb"[\n\0]", long_names[int(index[1]) : int(index[1]) + _MAX_NAME], maxsplit=1)[0]
    return os.fsdecode(field.removesuffix(b"/"))


def _thin_member(archive: Source, name: str) -> Source | DamageError:
    if isinstance(archive, FileSource) and not isinstance(archive, Spool):
        path = os.path.join(os.path.dirname(os.path.realpath(archive.path)), name)
        if os.path.isfile(path):
            return FileSource(path)
    return DamageError("this member of a thin archive is not there")


def _last_indexed(index: Source) -> int:
    """The index is what shows an archive that was cut between two members."""
    number = struct.Struct(">I")
    (count,) = index.unpack(number, 0, "the symbol index")
    return max((offset for (offset,) in index.table(number, 4, 4 * count)), default=0)
