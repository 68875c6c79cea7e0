"""What refers to each fat binary of an ELF file, and so which of them may move."""

import struct
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property

from archgen._binary.formats import elf
from archgen._binary.formats.elf import Elf
from archgen._binary.formats.fatbin import Container
from archgen._binary.formats.layout import Pointer

WORD = struct.Struct("<Q")
SECTION_SYMBOL = 3


class References:
    def __init__(self, layout: Elf, containers: Sequence[Container]) -> None:
        self._layout = layout
        self.pointers = layout.pointers(from_anywhere=True)
        self._containers = [container for container in containers if self._is_in_a_section(container)]
        self._starts = [container.offset for container in self._containers]
        self._wrapped = {pointer.target for pointer in self.pointers if pointer.version}

    @cached_property
    def has_stray_wrapper(self) -> bool:
        return not self._wrapped <= set(self._starts)

    @cached_property
    def movable(self) -> set[int]:
        """The runtime finds a container only through its wrapper. Whatever else refers to one pins it."""
        pinned: set[int | None] = set()
        for pointer in self.pointers:
            if pointer.target is not None and not self._can_be_redirected(pointer):
                # Code refers to data by a negative addend, so the container after may be meant.
                pinned |= {self.container_at(pointer.target), self.container_at(pointer.target + 4)}
        for table in self._layout.sections:
            if table.kind != elf.DYNSYM:
                continue
            for _, _, _, section, value, _ in self._layout.source.table(elf.SYMBOL, table.offset, table.size):
                if section and (offset := self._layout.offset_of(value)) is not None:
                    pinned.add(self.container_at(offset))
        return {offset for offset in self._wrapped - pinned if offset is not None}

    def container_at(self, offset: int) -> int | None:
        """The start of the container that holds this offset."""
        index = bisect_right(self._starts, offset) - 1
        if index >= 0 and offset < self._starts[index] + self._containers[index].size:
            return self._starts[index]
        return None

    def counts_from_a_section(self, addend_at: int) -> bool:
        """Whether the relocation with this addend names a section, rather than a symbol inside one."""
        layout = self._layout
        table = next(section for section in layout.sections if 0 <= addend_at - section.offset < section.size)
        relocation_at = addend_at + WORD.size - elf.RELOCATION.size
        _, _, symbol, _ = layout.source.unpack(elf.RELOCATION, relocation_at, "a relocation")
        return layout.symbol(table, symbol)[1] & 0xF == SECTION_SYMBOL

    def _can_be_redirected(self, pointer: Pointer) -> bool:
        if not pointer.version:
            return False
        if pointer.symbol is None:
            return True
        if not pointer.addend or self._layout.header.kind != elf.OBJECT_FILE:
            return False
        # In an object, the symbol must be the section's own, or stand right at the container.
        (addend,) = self._layout.source.unpack(WORD, pointer.addend, "a relocation")
        return addend == 0 or self.counts_from_a_section(pointer.addend)

    def _is_in_a_section(self, container: Container) -> bool:
        sections = self._layout.fatbin_sections
        return any(0 <= container.offset - section.offset < section.size for section in sections)
