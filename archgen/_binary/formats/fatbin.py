"""The headers of a fat binary, read and written. docs/binaries.md has the format."""

import struct
from functools import lru_cache
from typing import NamedTuple

from archgen._binary.formats.compression import LZ4, ZSTD, Payload, pack
from archgen._binary.formats.cubin import Cubin
from archgen._binary.formats.source import DamageError, Slice, Source
from archgen._catalog.toolkits import release_of_ptx
from archgen._model.code import Image, Kind, Target
from archgen._model.versions import Capability

MAGIC = struct.pack("<IHH", 0xBA55ED50, 1, 16)
HEADER = struct.Struct("<8sQ")

_ENTRY = struct.Struct("<HHIQIIHHIIIQ8xQ")
_PAIR = struct.Struct("<II")
_ENTRY_VERSION = 0x0101
_KINDS = {0x1: Kind.PTX, 0x2: Kind.CUBIN, 0x8: Kind.LTO, 0x40: Kind.PTX, 0x80: Kind.TILE}
_CUBIN, _GROUP = 0x2, 0x100
_SPECIFIC, _FAMILY, _HAS_COMPAT = 0x100000, 0x200000, 0x1000000
_BUILD_FLAGS = 0xFF  # 64-bit, debug, and the host's operating system
_FIRST_WITH_COMPAT = 10
_PAYLOAD_MAGIC = {0: b"\x7fELF", ZSTD: b"\x28\xb5\x2f\xfd"}


class Entry(NamedTuple):
    image: Image
    offset: int
    size: int  # header and payload; the members of a group each have their share
    payload: Payload


class Container(NamedTuple):
    offset: int
    size: int
    entries: tuple[Entry, ...]


class Origin(NamedTuple):
    """What an entry records of how it was built."""

    name: bytes
    options: str  # of PTX: those that ptxas was given
    flags: int


class _Fields(NamedTuple):
    kind: int
    version: int
    header_size: int
    stored_size: int
    packed_size: int
    options_at: int
    minor: int
    major: int
    architecture: int
    name_at: int
    name_size: int
    flags: int
    unpacked_size: int


def container_at(source: Source, start: int) -> Container | None:
    """None where the magic number has turned up by chance, which it never does with an entry behind it."""
    position = start + HEADER.size
    end = position + source.unpack(HEADER, start, "a fat binary")[1]
    if end > position and source.peek(position + 2, 2) != _ENTRY_VERSION.to_bytes(2, "little"):
        return None
    source.require(start, end - start, "a fat binary")
    entries: list[Entry] = []
    while position < end:
        position = _read_entry(source, position, end, entries)
    return Container(start, end - start, tuple(entries))


def bare_container(image: Image, offset: int, size: int) -> Container:
    """An image that has no fat binary around it, as one that holds it alone."""
    return Container(offset, size, (Entry(image, offset, size, Payload(offset, size, 0, 0)),))


def origin_of(source: Source, entry: Entry) -> Origin:
    fields = _Fields(*source.unpack(_ENTRY, entry.offset, "a fat binary entry"))
    header = Slice(source, entry.offset, fields.header_size, "a fat binary entry")
    options = header.unpack(_PAIR, fields.options_at, "an entry's options") if fields.options_at else (0, 0)
    return Origin(
        header.read(fields.name_at, fields.name_size, "an entry's name"),
        header.read(options[0], options[1], "an entry's options").decode(errors="replace"),
        fields.flags & _BUILD_FLAGS,
    )


def cubin_entry(cubin: bytes, target: Target, origin: Origin, packing: int) -> bytes:
    """The entry that nvcc would have written for this cubin."""
    parsed, extra = Cubin(cubin), _padded(origin.name + b"\0") if origin.name else b""
    flags = origin.flags | packing | {"": 0, "a": _SPECIFIC, "f": _FAMILY}[target.suffix]
    options_at = 0
    if target.capability.major >= _FIRST_WITH_COMPAT and (compat := parsed.section(".nv.compat")):
        flags, options_at = flags | _HAS_COMPAT, _ENTRY.size + len(extra)
        extra += _PAIR.pack(options_at + _PAIR.size, len(compat)) + _padded(b"\0" + compat)
    packed = pack(cubin, packing)
    fields = _Fields(
        kind=_CUBIN,
        version=_ENTRY_VERSION,
        header_size=_ENTRY.size + len(extra),
        stored_size=len(_padded(packed)),
        packed_size=len(packed) if packing else 0,
        options_at=options_at,
        minor=parsed.abi,
        major=1,
        architecture=10 * target.capability.major + target.capability.minor,
        name_at=_ENTRY.size if origin.name else 0,
        name_size=len(origin.name),
        flags=flags,
        unpacked_size=len(cubin) if packing else 0,
    )
    return _ENTRY.pack(*fields) + extra + _padded(packed)


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 8)


def _read_entry(source: Source, start: int, end: int, entries: list[Entry]) -> int:
    head = source.peek(start, 256)
    fields = _Fields(*_ENTRY.unpack_from(head.ljust(_ENTRY.size, b"\0")))
    size = fields.header_size + fields.stored_size
    packing = fields.flags & (LZ4 | ZSTD)
    sound = fields.version == _ENTRY_VERSION and fields.header_size >= _ENTRY.size and start + size <= end
    if not sound or fields.packed_size > fields.stored_size:
        raise DamageError(f"the fat binary entry at {start:#x} is corrupt")
    payload_at = start + fields.header_size
    if fields.kind in (_CUBIN, _GROUP) and packing in _PAYLOAD_MAGIC and (packing or fields.kind != _GROUP):
        first = head[fields.header_size : fields.header_size + 4]
        if (first if len(first) == 4 else source.peek(payload_at, 4)) != _PAYLOAD_MAGIC[packing]:
            raise DamageError(f"the image at {payload_at:#x} is corrupt")

    payload = Payload(
        payload_at, (packing and fields.packed_size) or fields.stored_size, packing, fields.unpacked_size
    )
    grouped = fields.kind == _GROUP
    members = _group_members(source.read(start, fields.header_size), start) if grouped else [fields]
    total = sum(member.stored_size for member in members) or 1
    for member in members:
        flags = member.flags & (_SPECIFIC | _FAMILY) | packing
        image = _image(member.kind, member.architecture, flags, member.major, member.minor, grouped)
        if grouped:
            payload = payload._replace(part=(member.header_size, member.stored_size))
        share = size * member.stored_size // total if grouped else size
        entries.append(Entry(image, start, share, payload))
    return start + size


def _group_members(header: bytes, start: int) -> list[_Fields]:
    members = []
    try:
        count, _ = _PAIR.unpack_from(header, _ENTRY.size)
        position = _ENTRY.size + _PAIR.size
        for _ in range(count):
            member = _Fields(*_ENTRY.unpack_from(header, position))
            ends = [_ENTRY.size, member.name_at + member.name_size + 1]
            if member.options_at:
                ends.append(sum(_PAIR.unpack_from(header, position + member.options_at)) + 1)
            position += -(-max(ends) // 8) * 8
            members.append(member)
    except struct.error:
        members = []
    if not members or any(member.version != _ENTRY_VERSION for member in members):
        raise DamageError(f"the concat group at {start:#x} is corrupt")
    return members


@lru_cache(maxsize=1024)
def _image(code: int, architecture: int, flags: int, major: int, minor: int, grouped: bool) -> Image:
    kind = _KINDS.get(code, Kind.UNKNOWN)
    suffix = "a" if flags & _SPECIFIC else "f" if flags & _FAMILY else ""
    target = Target(kind, Capability(*divmod(architecture, 10)), suffix)
    return Image(
        target, release_of_ptx(major, minor) if kind is Kind.PTX else None, bool(flags & ZSTD), grouped
    )
