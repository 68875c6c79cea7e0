"""For objects and linked files alike: where containers go, and what must follow them."""

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from archgen._binary.formats import elf
from archgen._binary.formats.elf import Elf
from archgen._binary.formats.references import SECTION_SYMBOL, WORD
from archgen._binary.formats.source import Source, Zeros
from archgen._binary.units.unit import Host, Unit
from archgen._model.code import OUTSIDE_SECTIONS
from archgen._rewrite.editor.edit import CannotEditError, Edit, container_after
from archgen._rewrite.editor.splices import Splice, aligned, patch, size_of


class SectionHeader(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int

    @property
    def end(self) -> int:
        return self.offset + (0 if self.kind == elf.NOBITS else self.size)


class NewContainer(NamedTuple):
    """A container: where it is, and what it will hold."""

    offset: int
    old_size: int
    pieces: list[Source]
    movable: bool

    @property
    def size(self) -> int:
        return size_of(self.pieces)


class Place(NamedTuple):
    section: int
    address: int  # in an object, from the start of its section


class ElfFile:
    """An ELF file with an edit in hand. `why_not_resizable` must have passed it."""

    def __init__(self, host: Host, units: Sequence[Unit], edit: Edit) -> None:
        assert isinstance(host.layout, Elf)
        self.layout = host.layout
        self.source = host.layout.source
        self._references = host.references
        header = self.layout.header
        table_size = header.section_count * elf.SECTION.size
        self.table = Splice(header.sections_at, header.sections_at + table_size)
        rows = self.source.table(elf.SECTION, header.sections_at, table_size)
        self.headers = [SectionHeader(*fields) for fields in rows]

        self.new_containers: dict[int, list[NewContainer]] = {}  # by the index of each section that changes
        registered = [unit for unit in units if unit.role not in OUTSIDE_SECTIONS]
        registered.sort(key=lambda unit: unit.container.offset)
        for section in self.layout.fatbin_sections:
            inside = [
                unit for unit in registered if 0 <= unit.container.offset - section.offset < section.size
            ]
            if any(unit in edit for unit in inside):
                index = self.layout.sections.index(section)
                self.new_containers[index] = [self._new_container(unit, edit) for unit in inside]

    def followers(
        self, places: dict[int, Place], shift_of: Callable[[int], int] = lambda section: 0
    ) -> Iterator[Splice]:
        """Patches for the pointers and symbols of containers at new places, and of sections that shifted."""
        yield from self._pointer_patches(places)
        for table in self.headers:
            if table.kind == elf.SYMTAB:
                yield from self._symbol_patches(table, places, shift_of)

    def _new_container(self, unit: Unit, edit: Edit) -> NewContainer:
        return NewContainer(
            offset=unit.container.offset,
            old_size=unit.container.size,
            pieces=container_after(unit, edit.get(unit)),
            movable=unit.container.offset in self._references.movable,
        )

    def _pointer_patches(self, places: dict[int, Place]) -> Iterator[Splice]:
        references = self._references
        for pointer in references.pointers:
            if not pointer.word or pointer.target not in places or pointer.target not in references.movable:
                continue
            address = places[pointer.target].address
            if pointer.addend:
                # A symbol that stands at the container moves with it, so the addend stays 0.
                is_absolute = pointer.symbol is None or references.counts_from_a_section(pointer.addend)
                yield patch(pointer.addend, WORD.pack(address if is_absolute else 0))
            if self.layout.header.kind != elf.OBJECT_FILE:
                yield patch(pointer.word, WORD.pack(address))

    def _symbol_patches(
        self, table: SectionHeader, places: dict[int, Place], shift_of: Callable[[int], int]
    ) -> Iterator[Splice]:
        for number, symbol in enumerate(self.source.table(elf.SYMBOL, table.offset, table.size)):
            name, info, other, section, value, size = symbol
            place = Place(section, value + shift_of(section))
            if section in self.new_containers and info & 0xF != SECTION_SYMBOL:
                offset = self.headers[section].offset + value - self.headers[section].address
                start = self._references.container_at(offset)
                if start in places:
                    place = Place(places[start].section, places[start].address + offset - start)
            if place != (section, value):
                moved_symbol = elf.SYMBOL.pack(name, info, other, *place, size)
                yield patch(table.offset + number * elf.SYMBOL.size, moved_symbol)


def packed(
    containers: Sequence[NewContainer], start: int, end: float, alignment: int
) -> dict[int, int] | None:
    """For each container, the first offset at which it fits around those that stay; None if one does not."""
    staying = [container for container in containers if not container.movable]
    if any(container.size > container.old_size for container in staying):
        raise CannotEditError("a unit that must grow cannot be moved")
    offsets = {container.offset: container.offset for container in staying}
    # The gaps before, between and after the containers that stay
    gap_starts = [start, *(container.offset + container.size for container in staying)]
    gap_ends = [*(container.offset for container in staying), end]
    for container in containers:
        if not container.movable:
            continue
        for gap, gap_start in enumerate(gap_starts):
            offset = start + aligned(gap_start - start, max(alignment, 8))
            if offset + container.size <= gap_ends[gap]:
                offsets[container.offset] = offset
                gap_starts[gap] = offset + container.size
                break
        else:
            return None
    return offsets


def laid_out(containers: Sequence[NewContainer], offsets: dict[int, int], start: int) -> list[Source]:
    """The bytes from `start` to the end of the last of these containers."""
    pieces: list[Source] = []
    position = start
    for container in sorted(containers, key=lambda container: offsets[container.offset]):
        pieces += (Zeros(offsets[container.offset] - position), *container.pieces)
        position = offsets[container.offset] + container.size
    return pieces


def header_patches(sections_at: int, section_count: int) -> list[Splice]:
    return [patch(0x28, WORD.pack(sections_at)), patch(0x3C, struct.pack("<H", section_count))]


def table_bytes(headers: Sequence[SectionHeader]) -> bytes:
    return b"".join(elf.SECTION.pack(*header) for header in headers)
