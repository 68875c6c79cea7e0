"""A unit: the fat binary of one source file or device link."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Final, NamedTuple

from archgen._binary.formats.compression import unpack
from archgen._binary.formats.cubin import Cubin, toolkit_of
from archgen._binary.formats.fatbin import Container, Entry
from archgen._binary.formats.layout import Layout
from archgen._binary.formats.sniff import Form
from archgen._model import ptx
from archgen._model.code import OUTSIDE_SECTIONS, Image, Kind, Role
from archgen._model.versions import Release

# nvcc names an anonymous namespace after its file: _GLOBAL__N__1a2b3c4d_7_sort_cu_5e6f7a8b
_SOURCE_IN_SYMBOL = re.compile(rb"_(?:GLOBAL__N_|INTERNAL)_[0-9a-f]{8}_\d+_(\w{1,200}?)_cu_")
_FUNCTION = {
    Kind.CUBIN: re.compile(rb"\0\.text\.([^\0]+)(?=\0)"),
    Kind.PTX: re.compile(rb"\.entry\s+([\w$%]+)\W"),
}
_GLANCE = 1 << 16
_NEVER_EMPTY = 8192  # an empty image is about 1 kB


class Host:
    """One object, library or program, and the source names of its units, which are slow to find."""

    def __init__(self, layout: Layout, form: Form | None, offsets: frozenset[int], member: str) -> None:
        self.layout: Final = layout
        self.form: Final = form
        self.member: Final = member  # its name in a static archive
        self._offsets = offsets

    @cached_property
    def source_names(self) -> dict[int, str]:
        return self.layout.source_names(self._offsets)


class _Glance(NamedTuple):
    """What the start of an image shows."""

    empty: bool
    source: str = ""
    function: str = ""


class Unit:
    """Its images come from headers. All else is read when first asked for, and may raise DamageError."""

    def __init__(self, host: Host, container: Container, role: Role) -> None:
        self.host: Final = host
        self.container: Final = container
        self.role: Final = role
        self.images: Final = tuple(entry.image for entry in container.entries)
        self._glances: dict[Entry, _Glance] = {}

    @property
    def source_name(self) -> str:
        """From the host's symbols or, when it is stripped, from those of an image."""
        if self.role in OUTSIDE_SECTIONS:
            return ""
        return self.host.source_names.get(self.container.offset) or self._first_glance().source

    @property
    def name(self) -> str:
        own = "the device link" if self.role is Role.LINK else self.source_name
        if self.host.member:
            return f"{own} in {self.host.member}" if own else self.host.member
        if self.host.form in (Form.CUBIN, Form.PTX):
            return own or "the whole file"
        return own or f"{'PTX text' if self.role is Role.TEXT else 'unit'} at {self.container.offset:#x}"

    @property
    def identity(self) -> str:
        """A name that survives a rebuild, as an offset would not."""
        if self.role in (Role.LINK, *OUTSIDE_SECTIONS):
            return {Role.LINK: "(device link)", Role.TEXT: "(PTX text)"}.get(self.role, "(embedded)")
        named = self.source_name or self.host.member or ptx.short_name(self._first_glance().function)
        return named or "(unnamed)"

    def is_empty(self, only: Image | None = None) -> bool:
        """No function and no device data, in all of its images or in one."""
        if not self.images:
            return self.role is Role.LINK  # any other was emptied by prune, and had code
        entries = [entry for entry in self._cheapest_first() if only in (None, entry.image)]
        if self.role is not Role.LINK and any(each.payload.image_size > _NEVER_EMPTY for each in entries):
            return False
        return all(self._glance(entry).empty for entry in entries)

    def kernels(self, only: Image | None = None) -> list[str]:
        for entry in (each for each in self._cheapest_first() if only in (None, each.image)):
            if entry.image.target.kind is Kind.CUBIN:
                return Cubin(self.read(entry)).kernels()
            if entry.image.target.kind is Kind.PTX:
                return ptx.kernels_of(self.read(entry))
        return []

    def toolkit(self) -> Release | None:
        """Two releases can share a PTX version, so a cubin is the better witness."""
        for entry in self._cheapest_first():
            if entry.image.target.kind is Kind.CUBIN:
                return entry.image.cuda or toolkit_of(self.pieces(entry))
        return max((image.cuda for image in self.images if image.cuda), default=None)

    def entry_of(self, image: Image) -> Entry:
        return self.container.entries[self.images.index(image)]

    def pieces(self, entry: Entry) -> Iterator[bytes]:
        return unpack(self.host.layout.source, entry.payload)

    def read(self, entry: Entry) -> bytes:
        return b"".join(self.pieces(entry))

    def _cheapest_first(self) -> list[Entry]:
        return sorted(self.container.entries, key=lambda entry: (entry.image.target.kind, entry.size))

    def _first_glance(self) -> _Glance:
        return next(map(self._glance, self._cheapest_first()), _Glance(False))

    def _glance(self, entry: Entry) -> _Glance:
        kind = entry.image.target.kind
        if kind not in _FUNCTION:
            return _Glance(False)  # what cannot be read is never taken for empty
        if entry not in self._glances:
            start = next(self.pieces(entry), b"")[:_GLANCE]
            source, functions = _SOURCE_IN_SYMBOL.search(start), _FUNCTION[kind].findall(start)
            # The start nearly always shows a function, which saves decompressing the rest.
            whole = None if functions else self.read(entry)
            empty = whole is not None and (
                ptx.is_empty(whole) if kind is Kind.PTX else Cubin(whole).is_empty()
            )
            self._glances[entry] = _Glance(
                empty,
                f"{source[1].decode()}.cu" if source else "",
                min(functions, default=b"").decode(errors="replace"),
            )
        return self._glances[entry]
