"""What the audit learns from one member of the walk. It runs in a worker, and only reads."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from archgen._audit.listings import Listing, read_listing
from archgen._base.errors import ArchgenError
from archgen._binary.archives.walk import Member
from archgen._binary.formats.layout import Layout
from archgen._binary.formats.source import Source
from archgen._binary.units.reader import Binary
from archgen._binary.units.workers import with_binary
from archgen._catalog.libraries import base_name, version_in
from archgen._check.judge import Judgement, Question, dating_for, judge
from archgen._model.location import Location
from archgen._model.versions import Release, parse_release

_LOADED_BY_NAME = re.compile(
    rb"lib(?:(?:cudart|cublas(?:Lt)?|cudnn|nvrtc)\.so(?:\.\d+)?|device\.10\.bc)(?=\0)"
)
MATHS_BITCODE = "libdevice.10.bc"  # which every compiler for NVIDIA GPUs links
_RELEASE = re.compile(rb"Cuda compilation tools, release (\d{1,2}\.\d{1,2}),")
_PTXAS = re.compile(r"ptxas(-\w+)?(\.exe)?")
_COMPAT_NOTE = ".note.cuda.fwd_compatibility"
_CHUNK, _OVERLAP = 1 << 20, 64


class Compiler(NamedTuple):
    name: str  # "ptxas" or "NVRTC"
    release: Release


class CompatDriver(NamedTuple):
    release: Release
    branches: tuple[int, ...]


class File(NamedTuple):
    judgement: Judgement
    own_name: str
    links: tuple[str, ...]
    loads: tuple[str, ...]  # CUDA libraries that its strings name, which it may open at run time
    compiler: Compiler | None
    compat: CompatDriver | None

    @property
    def location(self) -> Location:
        return self.judgement.location

    @property
    def code_bytes(self) -> int:
        return sum(size.bytes for size in self.judgement.sizes.values())


def examine(question: Question, member: Member) -> File | tuple[Location, Listing | None]:
    if member.form is None and isinstance(member.content, Source):
        return member.location, read_listing(member.location.path, member.content)

    def look(binary: Binary) -> File:
        layout, vendor = binary.layout, binary.vendor
        loads = (
            dict.fromkeys(match[0].decode() for match in _strings(layout, _LOADED_BY_NAME))
            if layout and not vendor
            else ()
        )
        compat = _compat_driver(layout) if layout else None
        return File(
            judge(question, binary),
            binary.own_name,
            binary.libraries,
            tuple(loads),
            _compiler(binary),
            compat,
        )

    return with_binary(look, dating_for(question.fleet.gpus, even_without_drivers=True), member)


def _strings(layout: Layout, pattern: re.Pattern[bytes]) -> Iterator[re.Match[bytes]]:
    for section in (each for each in layout.sections if each.name in (".rodata", ".rdata")):
        for start in range(0, section.size, _CHUNK):
            yield from pattern.finditer(layout.source.peek(section.offset + start, _CHUNK + _OVERLAP))


def _compiler(binary: Binary) -> Compiler | None:
    name = base_name(binary.location.path)
    # NVRTC's own name has only the major version, and its built-ins have both.
    if (
        binary.vendor
        and binary.vendor.stem == "nvrtc-builtins"
        and (version := version_in(binary.own_name or name))
    ):
        return Compiler("NVRTC", Release(*version))
    if binary.layout and _PTXAS.fullmatch(name) and (match := next(_strings(binary.layout, _RELEASE), None)):
        return Compiler("ptxas", parse_release(match[1].decode()))
    return None


def _compat_driver(layout: Layout) -> CompatDriver | None:
    for section in (each for each in layout.sections if each.name == _COMPAT_NOTE):
        note = re.search(rb"\{.*\}", layout.source.peek(section.offset, min(section.size, _CHUNK)))
        with suppress(ValueError, KeyError, TypeError, AttributeError, ArchgenError):
            facts = json.loads(note[0] if note else b"")
            return CompatDriver(parse_release(facts["CUDA version"]), tuple(map(int, facts["driver"])))
    return None
