"""What a host file's tables say about the fat binaries inside it."""

import struct
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

from archgen._binary.formats.source import Source
from archgen._model.facts import FileKind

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


class Wrapper(NamedTuple):
    """The record by which a file registers one fat binary with the CUDA runtime."""

    version: int
    section: int  # the index of the section that holds it
    pointer_at: int  # from the start of that section
    pointer: int  # as it is stored, before any relocation


class Pointer(NamedTuple):
    """A pointer to a fat binary. All places are offsets in the file."""

    target: int | None  # None: it leads nowhere that is known
    version: int = 0  # of its wrapper; 0 if it is in none
    word: int | None = None  # where the wrapper stores it
    addend: int | None = None  # where a relocation stores it
    symbol: int | None = None  # where the symbol is that the relocation counts from


class Layout:
    """A file whose format has no sections, or is not known. Each known format has a subclass."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.sections: list[Section] = []
        self.cpu: str | None = None

    def kind(self) -> FileKind:
        return FileKind.UNKNOWN

    def spans_to_scan(self) -> list[tuple[int, int]]:
        """The parts of the file that may hold device code."""
        return [(0, self.source.size)]

    def libraries(self) -> list[str]:
        """The shared libraries that it links."""
        return []

    def own_name(self) -> str:
        """The name by which other files link it."""
        return ""

    def exports(self) -> Iterator[str]:
        """The names that it defines for other files."""
        return iter(())

    def imports(self) -> Iterator[str]:
        """The names that it takes from shared libraries."""
        return iter(())

    @cached_property
    def fatbin_sections(self) -> list[Section]:
        """In the order of their offsets."""
        named = [section for section in self.sections if section.name.startswith((FATBIN, RELOCATABLE))]
        return sorted((section for section in named if section.size), key=lambda section: section.offset)

    def pointers(self, *, from_anywhere: bool = False) -> list[Pointer]:
        """The wrappers' pointers, in their order; and if asked, any others into a fat binary section."""
        return [
            Pointer(
                target=self.offset_of(wrapper.pointer),
                version=wrapper.version,
                word=self.sections[wrapper.section].offset + wrapper.pointer_at,
            )
            for wrapper in self.wrappers()
        ]

    def device_links(self) -> set[int | None]:
        """The file offsets of the fat binaries that a device link made."""
        if not any(wrapper.version == _DEVICE_LINK for wrapper in self.wrappers()):
            return set()
        return {pointer.target for pointer in self.pointers() if pointer.version == _DEVICE_LINK}

    def source_names(self, offsets: Collection[int]) -> dict[int, str]:
        """The source files of the fat binaries at these offsets, as far as the file says."""
        return {}

    def wrappers(self) -> Iterator[Wrapper]:
        for index, section in enumerate(self.sections):
            if not section.name.startswith(WRAPPERS):
                continue
            data = self.source.read(section.offset, section.size, section.name)
            # Wrappers may be padded apart, so try every aligned position.
            for position in range(0, len(data) - _WRAPPER.size + 1, 8):
                magic, version, pointer = _WRAPPER.unpack_from(data, position)
                if magic == _WRAPPER_MAGIC:
                    yield Wrapper(version=version, section=index, pointer_at=position + 8, pointer=pointer)

    def offset_of(self, address: int) -> int | None:
        """Where in the file an address is, if that is in a fat binary section."""
        for section in self.fatbin_sections:
            if 0 <= address - section.address < section.size:
                return section.offset + address - section.address
        return None


class BrokenLayout(Layout):
    """A library, program or object whose tables cannot be read. Only its kind is known."""

    def __init__(self, source: Source, kind: FileKind) -> None:
        super().__init__(source)
        self._kind = kind

    def kind(self) -> FileKind:
        return self._kind
