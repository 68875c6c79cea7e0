"""`ar` archives: GNU, BSD, thin, and Windows `.lib`."""

import os
import re
import struct
from collections.abc import Iterator

from archgen._binary.archives.spool import Spool
from archgen._binary.formats.sniff import AR_MAGIC as MAGIC
from archgen._binary.formats.sniff import THIN_MAGIC
from archgen._binary.formats.source import DamageError, FileSource, Slice, Source

HEADER = struct.Struct("16s32x10s2s")  # a member's name, its size in decimal, and an end mark
_INDEX_NUMBER = struct.Struct(">I")
_MAX_NAME = 4096


def members(archive: Source) -> Iterator[tuple[str, Source | DamageError]]:
    """Yield each member's name and bytes.

    A thin archive's member that is missing comes as an error in place of its bytes, so that the other
    members can still be read.
    """
    is_thin = archive.peek(0, 8) == THIN_MAGIC
    long_names = b""
    last_indexed = 0
    thin_names: set[str] = set()  # a thin archive names an inner archive once for each of its members
    position = len(MAGIC)
    while position < archive.size:
        raw_name, raw_size, end_mark = archive.unpack(HEADER, position, "an archive member's header")
        if end_mark != b"`\n" or not raw_size.strip().isdigit():
            raise DamageError(f"the archive member's header at {position:#x} is corrupt")
        name_field = raw_name.rstrip()
        size = int(raw_size)
        start = position + HEADER.size

        is_table = name_field.startswith(b"/") and not name_field[1:2].isdigit()
        if name_field == b"//":
            long_names = archive.read(start, size, "the table of names")
        elif name_field == b"/" and position == len(MAGIC):
            last_indexed = _last_indexed(Slice(archive, start, size, "the symbol index"))

        if is_thin and not is_table:
            name = _name(name_field, long_names)
            if name not in thin_names:
                thin_names.add(name)
                yield name, _thin_member(archive, name)
            size = 0  # the member's bytes are not in the archive
        elif bsd_name := re.fullmatch(rb"#1/(\d{1,4})", name_field):
            name_size = int(bsd_name[1])  # BSD stores a long name before the member's bytes
            name = archive.read(start, name_size, "a member's name").rstrip(b"\0").decode(errors="replace")
            yield name, Slice(archive, start + name_size, size - name_size, f"member {name}")
        elif not is_table:
            name = _name(name_field, long_names)
            yield name, Slice(archive, start, size, f"member {name}")
        archive.require(start, size, "an archive member")
        position = start + size + size % 2
    if last_indexed >= archive.size:
        raise DamageError(f"cut short: its symbol index names a member at {last_indexed:#x}, past the end")


def _name(field: bytes, long_names: bytes) -> str:
    """A member's name. Its header holds either the name, or "/" and an offset in the table of long names."""
    if reference := re.match(rb"/(\d+)", field):
        start = int(reference[1])
        field = re.split(rb"[\n\0]", long_names[start : start + _MAX_NAME], maxsplit=1)[0]
    return os.fsdecode(field.removesuffix(b"/"))


def _thin_member(archive: Source, name: str) -> Source | DamageError:
    """Find a member's file beside the archive, which works only if the archive is itself a file on disk."""
    if isinstance(archive, FileSource) and not isinstance(archive, Spool):
        path = os.path.join(os.path.dirname(os.path.realpath(archive.path)), name)
        if os.path.isfile(path):
            return FileSource(path)
    return DamageError("this member of a thin archive is not there")


def _last_indexed(index: Source) -> int:
    """The highest member offset in the symbol index. Only this reveals a cut between two members."""
    (count,) = index.unpack(_INDEX_NUMBER, 0, "the symbol index")
    return max((offset for (offset,) in index.table(_INDEX_NUMBER, 4, 4 * count)), default=0)
