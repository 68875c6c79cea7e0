"""A binary of any format, with an Edit applied."""

import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from archgen._binary.archives import ar
from archgen._binary.formats.elf import OBJECT_FILE
from archgen._binary.formats.sniff import AR_MAGIC, Form
from archgen._binary.formats.source import BytesSource, Slice, Source
from archgen._binary.units.editable import why_not_resizable
from archgen._binary.units.reader import Binary
from archgen._binary.units.unit import Host, Unit
from archgen._rewrite.editor.edit import CannotEditError, Edit, container_after
from archgen._rewrite.editor.elf_file import ElfFile
from archgen._rewrite.editor.elf_linked import LinkedEdit
from archgen._rewrite.editor.elf_object import object_splices
from archgen._rewrite.editor.splices import Splice, padded, patch, size_of, spliced

_SIZE_FIELD = 12  # back from the end of an archive member's header
_INDEX_NUMBERS = {b"/": struct.Struct(">I"), b"/SYM64/": struct.Struct(">Q")}


class Edited(NamedTuple):
    pieces: list[Source]
    why_same_length: str = ""  # if it only lost code, and yet is no shorter


def edited(source: Source, binary: Binary, edit: Edit) -> Edited:
    grows = any(change.add for change in edit.values())
    try:
        pieces = _resized(source, binary, edit)
        if grows or size_of(pieces) < source.size:
            return Edited(pieces)
        reason = "less than a page came free"
    except CannotEditError as error:
        if grows:
            raise
        reason = error.fact
    return Edited(spliced(source, _zeroing(source, edit)), reason)


def _resized(source: Source, binary: Binary, edit: Edit) -> list[Source]:
    new_hosts: dict[Host, list[Source]] = {}
    for host, units in binary.hosts.items():
        if binary.form is Form.AR and not any(unit in edit for unit in units):
            continue
        if reason := why_not_resizable(binary, host):
            raise CannotEditError(reason)
        new_hosts[host] = _host_after(host, units, edit)
    if binary.form is Form.AR:
        return spliced(source, _archive_splices(source, new_hosts))
    (pieces,) = new_hosts.values()
    return pieces


def _host_after(host: Host, units: Sequence[Unit], edit: Edit) -> list[Source]:
    if host.form is Form.FATBIN:
        return [piece for unit in units for piece in container_after(unit, edit.get(unit))]
    file = ElfFile(host, units, edit)
    is_object = file.layout.header.kind == OBJECT_FILE
    return spliced(file.source, object_splices(file) if is_object else LinkedEdit(file).splices())


def _zeroing(source: Source, edit: Edit) -> Iterator[Splice]:
    """Every container stays where it is, and zeros take the place of what it loses."""
    for unit, change in edit.items():
        start = unit.container.offset
        inner = unit.host.layout.source
        while inner is not source and isinstance(inner, Slice):
            start += inner.start
            inner = inner.whole
        size = unit.container.size
        yield Splice(start, start + size, padded(container_after(unit, change), size))


def _archive_splices(archive: Source, new_members: dict[Host, list[Source]]) -> list[Splice]:
    splices: list[Splice] = []
    for host, pieces in new_members.items():
        member = host.layout.source
        assert isinstance(member, Slice)
        size = size_of(pieces)
        old_end = min(archive.size, member.start + member.size + member.size % 2)
        padding = BytesSource(b"\n" * (size % 2))  # members start at even offsets
        splices.append(patch(member.start - _SIZE_FIELD, b"%-10d" % size))
        splices.append(Splice(member.start, old_end, [*pieces, padding]))
    return [*splices, *_index_after(archive, splices)]


def _index_after(archive: Source, splices: list[Splice]) -> list[Splice]:
    """A patch for the symbol index, which finds each member by its offset."""
    name, _, _ = archive.unpack(ar.HEADER, len(AR_MAGIC), "the symbol index")
    number = _INDEX_NUMBERS.get(name.rstrip())
    if number is None:
        return []
    start = len(AR_MAGIC) + ar.HEADER.size
    ends = [splice.end for splice in splices]
    growth = [0, *accumulate(splice.growth for splice in splices)]
    (count,) = archive.unpack(number, start, "the symbol index")
    offsets = archive.table(number, start + number.size, count * number.size)
    try:
        table = b"".join(number.pack(offset + growth[bisect_right(ends, offset)]) for (offset,) in offsets)
    except struct.error:
        raise CannotEditError("it would outgrow its symbol index, at 4 GiB") from None
    return [patch(start + number.size, table)]
