"""Signs that a binary is zeros from some point on, as a full disk or a crash leaves a file.

Such a file keeps its length, so every offset in it still fits. What gives it away is a table near its end.
"""

from archgen._binary.formats import elf
from archgen._binary.formats.coff import Coff
from archgen._binary.formats.elf import Elf
from archgen._binary.formats.layout import Layout, Section
from archgen._binary.formats.sniff import Form
from archgen._binary.formats.source import Source

_ELF_BYTE_ORDER_AT = 5
_DYNAMIC_SEGMENT = 2
_HASH, _GNU_HASH = 5, 0x6FFFFFF6
_LINKING_TABLES = (elf.STRTAB, elf.DYNAMIC, elf.DYNSYM, elf.NOTE, _HASH, _GNU_HASH)
_SAMPLE = 32  # more than a table's first entry, which may well be empty


def blank_part(layout: Layout, form: Form | None) -> str | None:
    """The name of a part of the file that is all zeros and never should be, if there is one."""
    if isinstance(layout, Elf):
        return _blank_part_of_elf(layout) if layout.sections else _blank_segment(layout)
    if isinstance(layout, Coff):
        return _blank_part_of_coff(layout)
    if form is Form.ELF and layout.source.peek(_ELF_BYTE_ORDER_AT, 1) == b"\0":
        return "its header"
    return None


def _blank_part_of_elf(layout: Elf) -> str | None:
    last = layout.sections[-1]
    if len(layout.sections) > 1 and (not last.kind or (last.kind == elf.STRTAB and not last.size)):
        return "the end of its section table"
    # The section table is last, unless a tool such as patchelf has moved other tables behind it.
    moved = [section for section in layout.sections if section.offset > layout.header.sections_at]
    for section in moved:
        if section.kind in _LINKING_TABLES and _starts_blank(layout.source, section):
            return f"section {section.name}"
    if moved and "" in layout.libraries():
        return "the name of a library that it links"
    return None


def _blank_segment(layout: Elf) -> str | None:
    segments = layout.segments()
    if not any(segment.kind for segment in segments):
        return "its header"
    for segment in segments:
        if segment.kind == _DYNAMIC_SEGMENT and segment.size and _is_blank_at(layout.source, segment.offset):
            return "its dynamic segment"
    return None


def _blank_part_of_coff(layout: Coff) -> str | None:
    source = layout.source
    if _is_blank_at(source, layout.last_header_at):
        return "the end of its section table"
    for section in layout.sections:
        if section.name == ".reloc" and _starts_blank(source, section):
            return "section .reloc"
    # The string table starts with its size, which counts those four bytes and so is never zero.
    if layout.strings_at and source.peek(layout.strings_at - _SAMPLE, _SAMPLE + 4) == bytes(_SAMPLE + 4):
        return "the end of its symbol table"
    return None


def _starts_blank(source: Source, section: Section) -> bool:
    return section.size >= _SAMPLE and _is_blank_at(source, section.offset)


def _is_blank_at(source: Source, offset: int) -> bool:
    return not any(source.peek(offset, _SAMPLE))
