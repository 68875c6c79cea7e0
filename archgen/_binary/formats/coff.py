"""Windows files: PE images (`.dll`, `.pyd`, `.exe`) and the COFF objects in a `.lib`."""

import struct
from collections.abc import Iterator
from itertools import islice

from archgen._binary.formats.layout import Layout, Section
from archgen._binary.formats.source import Source, c_string
from archgen._model.facts import FileKind

_HEADER = struct.Struct("<2xH4xIIH2x")  # section count, symbol table, symbol count, optional header's size
_IMPORT = struct.Struct("<I8xII")  # the addresses of a DLL's lookup table, name and address table
_EXPORTS = struct.Struct("<24xI4xI4x")  # how many names there are, and the address of their table
_U16 = struct.Struct("<H")
_BIG_HEADER = struct.Struct("<44xIII")  # of an object from `cl /bigobj`
_SECTION = struct.Struct("<8sIIII16x")
_U32 = struct.Struct("<I")
_U64 = struct.Struct("<Q")
_SYMBOL_SIZE = 18
_BIG_SYMBOL_SIZE = 20
_MACHINES = {b"\x64\x86": "x86_64", b"\x64\xaa": "aarch64"}
_BIG_MAGIC = b"\0\0\xff\xff\2\0"
_MAX_NAME = 256
_PE_POINTER_AT = 60  # in the DOS header
_IMAGE_BASE_AT = 24  # in the optional header
_FLAGS_AT = 18  # in the COFF header
_IS_DLL = 0x2000
_EXPORTS_AT = 112  # in the optional header
_IMPORTS_AT = 120  # in the optional header
_MAX_IMPORTS = 4096
_MAX_IMPORTED_NAMES = 1 << 16
_HINT_SIZE = 2  # before an imported name


def is_image(source: Source) -> bool:
    """Whether this is a PE image: a DOS header that points to a PE signature."""
    head = source.peek(0, 64)
    if head[:2] != b"MZ" or len(head) != 64:
        return False
    (signature_at,) = _U32.unpack(head[_PE_POINTER_AT:])
    return source.peek(signature_at, 4) == b"PE\0\0"


def is_object(head: bytes) -> bool:
    """Whether a file that starts with these bytes may be a COFF object."""
    return head[:2] in _MACHINES or head.startswith(_BIG_MAGIC)


class Coff(Layout):
    """The sections and imports of a PE image or a COFF object."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        is_pe = is_image(source)
        header_at = source.unpack(_U32, _PE_POINTER_AT, "the PE header")[0] + 4 if is_pe else 0
        optional_at = header_at + _HEADER.size
        is_big = source.peek(0, len(_BIG_MAGIC)) == _BIG_MAGIC
        self.cpu = _MACHINES.get(source.peek(len(_BIG_MAGIC) if is_big else header_at, 2))

        if is_big:
            section_count, symbols_at, symbol_count = source.unpack(_BIG_HEADER, 0, "the COFF header")
            table_at = _BIG_HEADER.size
            strings_at = symbols_at + _BIG_SYMBOL_SIZE * symbol_count
        else:
            header = source.unpack(_HEADER, header_at, "the COFF header")
            section_count, symbols_at, symbol_count, optional_size = header
            table_at = optional_at + optional_size
            strings_at = symbols_at + _SYMBOL_SIZE * symbol_count

        self.last_header_at: int = table_at + (section_count - 1) * _SECTION.size  # of the last section
        self.strings_at: int | None = strings_at if symbol_count else None  # they follow the symbols
        self._image_base: int = 0
        self._imports_address: int = 0
        self._exports_address: int = 0
        self._kind = FileKind.LINK_INPUT
        if is_pe:
            (flags,) = source.unpack(_U16, header_at + _FLAGS_AT, "the PE header")
            self._kind = FileKind.LIBRARY if flags & _IS_DLL else FileKind.PROGRAM
            (self._exports_address,) = source.unpack(_U32, optional_at + _EXPORTS_AT, "the PE header")
            (self._image_base,) = source.unpack(_U64, optional_at + _IMAGE_BASE_AT, "the PE header")
            (self._imports_address,) = source.unpack(_U32, optional_at + _IMPORTS_AT, "the PE header")

        table_size = section_count * _SECTION.size
        source.require(table_at, table_size, "the section table")
        for raw_name, memory_size, address, file_size, offset in source.table(_SECTION, table_at, table_size):
            name = c_string(raw_name)
            # A long name is stored as "/" and its offset in the string table.
            if raw_name[:1] == b"/" and raw_name[1:].rstrip(b"\0").isdigit():
                name = c_string(source.peek(strings_at + int(name[1:]), _MAX_NAME))
            if offset:
                source.require(offset, file_size, f"section {name}")
                size = min(file_size, memory_size) if is_pe else file_size
                self.sections.append(Section(name, offset, size, address=self._image_base + address))

    def kind(self) -> FileKind:
        return self._kind

    def exports(self) -> Iterator[str]:
        directory_at = self._file_offset(self._exports_address) if self._exports_address else None
        if directory_at is None:
            return
        name_count, table_address = self.source.unpack(_EXPORTS, directory_at, "the export table")
        table_at = self._file_offset(table_address)
        if table_at is None:
            return
        for (name_address,) in self.source.table(_U32, table_at, name_count * _U32.size):
            if name_at := self._file_offset(name_address):
                yield c_string(self.source.peek(name_at, _MAX_NAME))

    def imports(self) -> Iterator[str]:
        """What is imported by number has no name, and is left out."""
        for entry in islice(self._lookup_entries(), _MAX_IMPORTED_NAMES):
            if hint_at := self._file_offset(entry):  # a number has its top bit set, and so is in no section
                yield c_string(self.source.peek(hint_at + _HINT_SIZE, _MAX_NAME))

    def libraries(self) -> list[str]:
        offsets = (self._file_offset(name_address) for _, name_address, _ in self._imported_dlls())
        return [c_string(self.source.peek(offset, _MAX_NAME)) for offset in offsets if offset]

    def _imported_dlls(self) -> Iterator[tuple[int, ...]]:
        """The fields of `_IMPORT` for each DLL."""
        table_at = self._file_offset(self._imports_address) if self._imports_address else None
        if table_at is None:
            return
        table_size = min(self.source.size - table_at, _MAX_IMPORTS * _IMPORT.size)
        for lookup_address, name_address, slots_address in self.source.table(_IMPORT, table_at, table_size):
            if not name_address:  # an empty entry ends the table
                break
            yield lookup_address, name_address, slots_address

    def _lookup_entries(self) -> Iterator[int]:
        for lookup_address, _, slots_address in self._imported_dlls():
            table_at = self._file_offset(lookup_address or slots_address)
            if table_at is None:
                continue
            for (entry,) in self.source.table(_U64, table_at, self.source.size - table_at):
                if not entry:
                    break
                yield entry

    def _file_offset(self, relative_address: int) -> int | None:
        address = self._image_base + relative_address
        for section in self.sections:
            if 0 <= address - section.address < section.size:
                return section.offset + address - section.address
        return None
