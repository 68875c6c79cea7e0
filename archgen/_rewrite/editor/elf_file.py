"""For objects and linked files alike: which containers may move, and what must follow them."""

import struct
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from archgen._binary.formats import elf
from archgen._binary.formats.elf import Elf
from archgen._binary.formats.source import Source, Zeros
from archgen._binary.units.unit import Unit
from archgen._model.code import OUTSIDE_SECTIONS
from archgen._rewrite.editor.edit import Edit, LeftAloneError, container_after
from archgen._rewrite.editor.splices import Splice, aligned, patch, size_of

WORD = struct.Struct("<Q")
_FIRST_RESERVED_INDEX = 0xFF00
_SECTION_SYMBOL = 3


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
    def __init__(self, layout: Elf, units: Sequence[Unit], edit: Edit) -> None:
        header = layout.header
        if reason := layout.why_rigid():
            raise LeftAloneError(reason)
        if header.section_count >= _FIRST_RESERVED_INDEX - len(layout.fatbin_sections) - len(units):
            raise LeftAloneError("it has too many sections")
        self.layout, self.source = layout, layout.source
        self.table = Splice(header.sections_at, header.sections_at + header.section_count * elf.SECTION.size)
        table = self.source.table(elf.SECTION, self.table.start, self.table.end - self.table.start)
        self.headers = [SectionHeader(*each) for each in table]

        self.units = sorted(
            (each for each in units if each.role not in OUTSIDE_SECTIONS),
            key=lambda each: each.container.offset,
        )
        self._starts = [unit.container.offset for unit in self.units]
        self.pointers = layout.pointers(from_anywhere=True)
        self.movable = self._movable()
        self.parcels: dict[int, list[NewContainer]] = {}  # by the index of each section that changes
        for section in layout.fatbin_sections:
            inside = [
                unit for unit in self.units if 0 <= unit.container.offset - section.offset < section.size
            ]
            if any(unit in edit for unit in inside):
                self.parcels[layout.sections.index(section)] = [
                    NewContainer(
                        *unit.container[:2],
                        container_after(unit, edit.get(unit)),
                        unit.container.offset in self.movable,
                    )
                    for unit in inside
                ]

    def followers(
        self, places: dict[int, Place], others: Callable[[int], int] = lambda section: 0
    ) -> Iterator[Splice]:
        """Each pointer and symbol, for containers at new places. `others` gives a section's shift."""
        for pointer in self.pointers:
            if pointer.word and pointer.target in places and pointer.target in self.movable:
                address = places[pointer.target].address
                if pointer.addend:
                    base = 0 if pointer.symbol is None or self._is_section_symbol(pointer.addend) else address
                    yield patch(pointer.addend, WORD.pack(address - base))
                if self.layout.header.kind != elf.OBJECT_FILE:
                    yield patch(pointer.word, WORD.pack(address))
        for table in (each for each in self.headers if each.kind == elf.SYMTAB):
            for number, symbol in enumerate(self.source.table(elf.SYMBOL, table.offset, table.size)):
                name, info, other, section, value, size = symbol
                place = Place(section, value + others(section))
                if section in self.parcels and info & 0xF != _SECTION_SYMBOL:
                    offset = self.headers[section].offset + value - self.headers[section].address
                    if (start := self._container_of(offset)) in places:
                        place = Place(places[start].section, places[start].address + offset - start)
                if place != (section, value):
                    yield patch(
                        table.offset + number * elf.SYMBOL.size,
                        elf.SYMBOL.pack(name, info, other, *place, size),
                    )

    def _movable(self) -> set[int]:
        """The runtime finds a container only through its wrapper. Whatever else refers to one pins it."""
        if {pointer.target for pointer in self.pointers if pointer.version} - {*self._starts}:
            raise LeftAloneError("one of its wrappers does not point at a fat binary")
        is_object, pinned = self.layout.header.kind == elf.OBJECT_FILE, set[int | None]()
        for pointer in self.pointers:
            symbolic = pointer.symbol is not None and not (
                pointer.addend and is_object and self._can_follow(pointer.addend)
            )
            if pointer.target is not None and (not pointer.version or symbolic):
                # Code refers to data by a negative addend, so the container after may be meant.
                pinned |= {self._container_of(pointer.target), self._container_of(pointer.target + 4)}
        for table in (each for each in self.headers if each.kind == elf.DYNSYM):
            values = (
                symbol[4] for symbol in self.source.table(elf.SYMBOL, table.offset, table.size) if symbol[3]
            )
            pinned |= {self._container_of(at) for at in map(self.layout.offset_of, values) if at is not None}
        return {
            pointer.target for pointer in self.pointers if pointer.target is not None and pointer.version
        } - pinned

    def _can_follow(self, addend_at: int) -> bool:
        """Its symbol is the section's, or stands right at the container."""
        return self._is_section_symbol(addend_at) or self.source.unpack(WORD, addend_at, "a relocation") == (
            0,
        )

    def _is_section_symbol(self, addend_at: int) -> bool:
        table = next(each for each in self.layout.sections if 0 <= addend_at - each.offset < each.size)
        symbol = self.source.unpack(
            elf.RELOCATION, addend_at + WORD.size - elf.RELOCATION.size, "a relocation"
        )[2]
        return self.layout.symbol(table, symbol)[1] & 0xF == _SECTION_SYMBOL

    def _container_of(self, offset: int) -> int | None:
        index = bisect_right(self._starts, offset) - 1
        inside = index >= 0 and offset < self._starts[index] + self.units[index].container.size
        return self._starts[index] if inside else None


def packed(parcels: Sequence[NewContainer], start: int, end: float, alignment: int) -> dict[int, int] | None:
    """For each container, the first offset at which it fits around those that stay; or None."""
    staying = [each for each in parcels if not each.movable]
    if any(each.size > each.old_size for each in staying):
        raise LeftAloneError("a unit that must grow is referred to by more than its wrapper, or by nothing")
    offsets = {each.offset: each.offset for each in staying}
    cursors = [start, *(each.offset + each.size for each in staying)]
    limits = [*(each.offset for each in staying), end]
    for parcel in (each for each in parcels if each.movable):
        spots = (start + aligned(cursor - start, max(alignment, 8)) for cursor in cursors)
        span, spot = next(
            ((n, spot) for n, spot in enumerate(spots) if spot + parcel.size <= limits[n]), (0, None)
        )
        if spot is None:
            return None
        offsets[parcel.offset], cursors[span] = spot, spot + parcel.size
    return offsets


def laid_out(parcels: Sequence[NewContainer], offsets: dict[int, int], start: int) -> list[Source]:
    """The bytes from `start` to the end of the last of these containers."""
    pieces, position = list[Source](), start
    for parcel in sorted(parcels, key=lambda each: offsets[each.offset]):
        pieces += (Zeros(offsets[parcel.offset] - position), *parcel.pieces)
        position = offsets[parcel.offset] + parcel.size
    return pieces


def header_patches(sections_at: int, section_count: int) -> list[Splice]:
    return [patch(0x28, WORD.pack(sections_at)), patch(0x3C, struct.pack("<H", section_count))]


def table_bytes(headers: Sequence[SectionHeader]) -> bytes:
    return b"".join(elf.SECTION.pack(*each) for each in headers)
