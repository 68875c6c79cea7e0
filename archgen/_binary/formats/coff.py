"""Windows files: PE images (`.dll`, `.pyd`, `.exe`) and the COFF objects in a `.lib`."""

import struct
from itertools import takewhile

from archgen._binary.formats.layout import Layout, Section
from archgen._binary.formats.source import Source, c_string

_HEADER = struct.Struct("<2xH4xIIH2x")
_IMPORT = struct.Struct("<12xI4x")
_BIG_HEADER = struct.Struct("<44xIII")  # cl /bigobj
_SECTION = struct.Struct("<8sIIII16x")
_U32, _U64 = struct.Struct("<I"), struct.Struct("<Q")
_MACHINES = {b"\x64\x86": "x86_64", b"\x64\xaa": "aarch64"}
_BIG_MAGIC = b"\0\0\xff\xff\2\0"
_MAX_NAME = 256
_IMPORTS_AT = 120  # in the optional header
_MOST_IMPORTS = 4096


def is_image(source: Source) -> bool:
    head = source.peek(0, 64)
    return head[:2] == b"MZ" and len(head) == 64 and source.peek(_U32.unpack(head[60:])[0], 4) == b"PE\0\0"


def is_object(head: bytes) -> bool:
    return head[:2] in _MACHINES or head.startswith(_BIG_MAGIC)


class Coff(Layout):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        image = is_image(source)
        start = source.unpack(_U32, 60, "the PE header")[0] + 4 if image else 0
        big = source.peek(0, len(_BIG_MAGIC)) == _BIG_MAGIC
        self.cpu = _MACHINES.get(source.peek(len(_BIG_MAGIC) if big else start, 2))
        if big:
            count, symbols_at, symbol_count = source.unpack(_BIG_HEADER, 0, "the COFF header")
            table, strings = _BIG_HEADER.size, symbols_at + 20 * symbol_count
        else:
            count, symbols_at, symbol_count, optional = source.unpack(_HEADER, start, "the COFF header")
            table, strings = start + _HEADER.size + optional, symbols_at + 18 * symbol_count
        base = source.unpack(_U64, start + _HEADER.size + 24, "the PE header")[0] if image else 0
        imports = source.unpack(_U32, start + _HEADER.size + _IMPORTS_AT, "the PE header")[0] if image else 0
        self._base, self._imports = base, imports
        source.require(table, count * _SECTION.size, "the section table")
        for raw_name, used, address, size, offset in source.table(_SECTION, table, count * _SECTION.size):
            name = c_string(raw_name)
            if raw_name[:1] == b"/" and raw_name[1:].rstrip(b"\0").isdigit():
                name = c_string(source.peek(strings + int(name[1:]), _MAX_NAME))
            if offset:
                source.require(offset, size, f"section {name}")
                self.sections.append(
                    Section(name, offset, min(size, used) if image else size, base + address)
                )

    def libraries(self) -> list[str]:
        table = self._file_offset(self._imports) if self._imports else None
        if table is None:
            return []
        size = min(self.source.size - table, _MOST_IMPORTS * _IMPORT.size)
        names = takewhile(bool, (name for (name,) in self.source.table(_IMPORT, table, size)))
        return [c_string(self.source.peek(at, _MAX_NAME)) for at in map(self._file_offset, names) if at]

    def _file_offset(self, relative: int) -> int | None:
        address = self._base + relative
        homes = (each for each in self.sections if 0 <= address - each.address < each.size)
        return next((each.offset + address - each.address for each in homes), None)
