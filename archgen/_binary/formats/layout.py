"""What a host file's tables say about the fat binaries inside it."""

import struct
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

from archgen._binary.formats.source import Source

# PE cuts names to eight characters, so these are prefixes.
FATBIN, RELOCATABLE, WRAPPERS = ".nv_fatb", "__nv_rel", ".nvFatBi"
LTO_ASSEMBLY = ".gnu.lto_.asm"

_WRAPPER = struct.Struct("<IIQ8x")
_WRAPPER_MAGIC, _DEVICE_LINK = 0x466243B1, 2


class Section(NamedTuple):
    name: str
    offset: int
    size: int  # in the file
    address: int
    kind: int = 0
    link: int = 0
    info: int = 0
    flags: int = 0
    alignment: int = 0


class Pointer(NamedTuple):
    """To a fat binary. Places are offsets in the file."""

    target: int | None  # None: it leads nowhere that is known
    version: int = 0  # of its wrapper; 0 if it is in none
    word: int | None = None  # where the wrapper stores it
    addend: int | None = None  # where a relocation does
    symbol: int | None = None  # where the symbol is that the relocation counts from


class Layout:
    """A file whose format has no sections, or is not known."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.sections: list[Section] = []
        self.cpu: str | None = None

    def spans_to_scan(self) -> list[tuple[int, int]]:
        """The parts of the file that may hold device code."""
        return [(0, self.source.size)]

    def why_rigid(self) -> str:
        """Why the file as a whole cannot change its size, if it cannot."""
        return ""

    def libraries(self) -> list[str]:
        """The shared libraries that it links."""
        return []

    def own_name(self) -> str:
        """The name by which others link it."""
        return ""

    @cached_property
    def fatbin_sections(self) -> list[Section]:
        found = (each for each in self.sections if each.name.startswith((FATBIN, RELOCATABLE)) and each.size)
        return sorted(found, key=lambda section: section.offset)

    def pointers(self, *, from_anywhere: bool = False) -> list[Pointer]:
        """Those of the wrappers, in their order; and if asked, any others into a fat binary section."""
        return [
            Pointer(self.offset_of(stored), version, self.sections[index].offset + at)
            for version, index, at, stored in self.wrappers()
        ]

    def device_links(self) -> set[int | None]:
        """The file offsets of the fat binaries that a device link made."""
        if not any(wrapper[0] == _DEVICE_LINK for wrapper in self.wrappers()):
            return set()
        return {pointer.target for pointer in self.pointers() if pointer.version == _DEVICE_LINK}

    def source_names(self, offsets: Collection[int]) -> dict[int, str]:
        """The source files of the fat binaries at these offsets, as far as the file says."""
        return {}

    def wrappers(self) -> Iterator[tuple[int, int, int, int]]:
        """For each registered unit: its version, its pointer's section and offset, and the stored value."""
        for index, section in enumerate(self.sections):
            if section.name.startswith(WRAPPERS):
                data = self.source.read(section.offset, section.size, section.name)
                # Wrappers may be padded apart, so try every aligned position.
                for at in range(0, len(data) - _WRAPPER.size + 1, 8):
                    magic, version, pointer = _WRAPPER.unpack_from(data, at)
                    if magic == _WRAPPER_MAGIC:
                        yield version, index, at + 8, pointer

    def offset_of(self, address: int) -> int | None:
        homes = (each for each in self.fatbin_sections if 0 <= address - each.address < each.size)
        return next((each.offset + address - each.address for each in homes), None)
