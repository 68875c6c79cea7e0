"""What a cubin says of itself."""

import re
from collections.abc import Iterable

from archgen._binary.formats.elf import MAGIC_64_LE, Elf, read_header
from archgen._binary.formats.source import BytesSource, DamageError, c_string
from archgen._model.code import Kind, Target
from archgen._model.versions import Capability, Release

_OLD_ABI = 7  # up to CUDA 12.9, for 9.0 and below
_TOOLKIT_NOTE = re.compile(rb"Cuda compilation tools, release (\d{1,3})\.(\d{1,2}),")
_CODE_OR_DATA = re.compile(r"\.text\.|\.nv\.(global|constant)")
_FUNCTION, _KERNEL = 2, 0x10


class Cubin:
    def __init__(self, data: bytes) -> None:
        if not data.startswith(MAGIC_64_LE):
            raise DamageError("a cubin is corrupt")
        self._data, self._elf = data, Elf(BytesSource(data))
        if not self._elf.sections:
            raise DamageError("a cubin has no sections")
        self.abi = self._elf.header.abi_version

    def target(self) -> Target:
        flags = self._elf.header.flags
        if self.abi <= _OLD_ABI:
            number, specific = flags & 0xFF, bool(flags & 0x800)
        else:
            number, specific = (
                flags >> 8 & 0xFF,
                bool(flags & 8) or b"\2\x09\1\0" in self.section(".nv.compat"),
            )
        family = re.search(rb"-arch sm_\d+f\b", self.section(".note.nv.tkinfo"))
        return Target(Kind.CUBIN, Capability(*divmod(number, 10)), "a" if specific else "f" if family else "")

    def virtual_capability(self) -> Capability | None:
        """That of the PTX from which it was compiled: what the source saw as `__CUDA_ARCH__`."""
        if self.abi <= _OLD_ABI:
            number = self._elf.header.flags >> 16 & 0xFF
        else:
            note = self.section(".note.nv.cuinfo")
            descriptor = 12 + -(-int.from_bytes(note[:4], "little") // 4) * 4
            number = int.from_bytes(note[descriptor + 2 : descriptor + 4], "little")
        return Capability(*divmod(number, 10)) if number else None

    def is_empty(self) -> bool:
        return not any(section.size and _CODE_OR_DATA.match(section.name) for section in self._elf.sections)

    def kernels(self) -> list[str]:
        return list(self.kernel_code())

    def kernel_code(self) -> dict[str, memoryview]:
        names, sections, data = self._elf.symbol_names(), self._elf.sections, memoryview(self._data)
        return {
            c_string(self._data, names.offset + name): data[home.offset : home.offset + home.size]
            for name, info, other, index, _, _ in self._elf.symbols()
            if other & _KERNEL and info & 0xF == _FUNCTION and 0 < index < len(sections)
            for home in (sections[index],)
        }

    def section(self, name: str) -> bytes:
        found = (each for each in self._elf.sections if each.name == name)
        return next((self._elf.source.read(each.offset, each.size, name) for each in found), b"")


def toolkit_of(pieces: Iterable[bytes]) -> Release:
    """The release that wrote a cubin, reading no more of it than that takes."""
    header, tail = None, b""
    for piece in pieces:
        header = header or read_header(BytesSource(piece))
        if header.abi_version <= _OLD_ABI:
            return Release(*divmod(header.version, 10))
        if note := _TOOLKIT_NOTE.search(tail + piece):
            return Release(int(note[1]), int(note[2]))
        tail = piece[-64:]
    if header is None:
        raise DamageError("a cubin is empty")
    # With no note, the first release that wrote this layout for this architecture.
    return Release(12, 8) if header.flags >> 8 & 0xFF >= 100 else Release(13, 0)
