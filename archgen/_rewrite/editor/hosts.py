"""A binary of any format, with an Edit applied."""

import re
import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from archgen._binary.archives import ar
from archgen._binary.formats.elf import OBJECT_FILE, Elf
from archgen._binary.formats.sniff import AR_MAGIC, Form
from archgen._binary.formats.source import BytesSource, Slice, Source
from archgen._binary.units.reader import Binary
from archgen._binary.units.unit import Host, Unit
from archgen._model.code import OUTSIDE_SECTIONS
from archgen._rewrite.editor.edit import Edit, LeftAloneError, container_after
from archgen._rewrite.editor.elf_file import ElfFile
from archgen._rewrite.editor.elf_linked import LinkedEdit
from archgen._rewrite.editor.elf_object import object_splices
from archgen._rewrite.editor.splices import Splice, padded, patch, size_of, spliced

_SIZE_FIELD = 12  # back from the end of an archive member's header
_INDEX_NUMBERS = {b"/": struct.Struct(">I"), b"/SYM64/": struct.Struct(">Q")}


def edited(source: Source, binary: Binary, edit: Edit) -> tuple[list[Source], str]:
    """The new file; and if it only lost code and yet keeps its length, why."""
    grows = any(change.add for change in edit.values())
    try:
        if binary.form is Form.AR:
            pieces = spliced(source, _archive_splices(source, binary.units, edit))
        else:
            pieces = _host_after(binary.units[0].host, binary.units, edit)
        if grows or size_of(pieces) < source.size:
            return pieces, ""
        reason = "less than a page came free"
    except LeftAloneError as error:
        if grows:
            raise
        reason = error.fact
    return spliced(source, _zeroing(source, edit)), reason


def why_fixed_in_size(binary: Binary) -> dict[Unit, str]:
    """For each unit that cannot grow, the reason; known before anything is compiled for it."""
    reasons: dict[Unit, str] = {}
    for host, units in _by_host(binary.units).items():
        try:
            movable = _elf_file(host, units, {}).movable if host.form is not Form.FATBIN else None
        except LeftAloneError as error:
            reasons |= dict.fromkeys(units, error.fact)
            continue
        for unit in units:
            if unit.role in OUTSIDE_SECTIONS:
                reasons[unit] = "it is outside the fat binary sections, where the program finds it by itself"
            elif movable is not None and unit.container.offset not in movable:
                reasons[unit] = "it is referred to by more than its wrapper, or by nothing"
    return reasons


def _by_host(units: Sequence[Unit]) -> dict[Host, list[Unit]]:
    hosts: dict[Host, list[Unit]] = {}
    for unit in units:
        hosts.setdefault(unit.host, []).append(unit)
    return hosts


def _elf_file(host: Host, units: Sequence[Unit], edit: Edit) -> ElfFile:
    if not isinstance(host.layout, Elf):
        known = host.form and host.form is not Form.ELF
        raise LeftAloneError(
            f"archgen cannot change the size of {host.form.value if host.form and known else 'such a file'}"
        )
    return ElfFile(host.layout, units, edit)


def _host_after(host: Host, units: Sequence[Unit], edit: Edit) -> list[Source]:
    if host.form is Form.FATBIN:
        return [piece for unit in units for piece in container_after(unit, edit.get(unit))]
    file = _elf_file(host, units, edit)
    is_object = file.layout.header.kind == OBJECT_FILE
    return spliced(file.source, object_splices(file) if is_object else LinkedEdit(file).splices())


def _zeroing(source: Source, edit: Edit) -> Iterator[Splice]:
    """Every container stays where it is, and zeros take the place of what it loses."""
    for unit, change in edit.items():
        start, inner = unit.container.offset, unit.host.layout.source
        while inner is not source and isinstance(inner, Slice):
            start, inner = start + inner.start, inner.whole
        yield Splice(
            start, start + unit.container.size, padded(container_after(unit, change), unit.container.size)
        )


def _archive_splices(archive: Source, units: Sequence[Unit], edit: Edit) -> list[Splice]:
    splices: list[Splice] = []
    for host, own in _by_host(units).items():
        member = host.layout.source
        if not any(unit in edit for unit in own):
            continue
        if (
            not isinstance(member, Slice)
            or member.whole is not archive
            or archive.peek(member.start - 2, 2) != b"`\n"
        ):
            raise LeftAloneError("it is a BSD archive, or holds another archive")
        pieces = _host_after(host, own, edit)
        size, end = size_of(pieces), min(archive.size, member.start + member.size + member.size % 2)
        splices += (
            patch(member.start - _SIZE_FIELD, b"%-10d" % size),
            Splice(member.start, end, [*pieces, BytesSource(b"\n" * (size % 2))]),
        )
    return [*splices, *_index_after(archive, splices)]


def _index_after(archive: Source, splices: list[Splice]) -> Iterator[Splice]:
    """The symbol index, which finds each member by its offset."""
    name, size, _ = archive.unpack(ar.HEADER, len(AR_MAGIC), "the symbol index")
    start, number = len(AR_MAGIC) + ar.HEADER.size, _INDEX_NUMBERS.get(name.rstrip())
    second = archive.peek(start + int(size) + int(size) % 2, 16)
    if re.match(rb"__\.SYMDEF|#1/", name) or second.rstrip() in _INDEX_NUMBERS:
        raise LeftAloneError("its symbol index is of the BSD or the Windows kind")
    if number is None:
        return
    ends, growth = [each.end for each in splices], [0, *accumulate(each.growth for each in splices)]
    (count,) = archive.unpack(number, start, "the symbol index")
    offsets = archive.table(number, start + number.size, count * number.size)
    try:
        yield patch(
            start + number.size,
            b"".join(number.pack(at + growth[bisect_right(ends, at)]) for (at,) in offsets),
        )
    except struct.error:
        raise LeftAloneError("it would outgrow its symbol index, at 4 GiB") from None
