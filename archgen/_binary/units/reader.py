"""Read one member of the walk, of whatever format, into a Binary."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from archgen._binary.archives.items import MAX_NESTING
from archgen._binary.archives.names import looks_like_a_binary
from archgen._binary.archives.walk import Member
from archgen._binary.formats import coff, elf, fatbin
from archgen._binary.formats.blanks import blank_part
from archgen._binary.formats.cubin import Cubin, toolkit_of
from archgen._binary.formats.fatbin import Container
from archgen._binary.formats.layout import FATBIN, RELOCATABLE, BrokenLayout, Layout, Section
from archgen._binary.formats.scan import Scan, ptx_image, scan
from archgen._binary.formats.sniff import BINARIES, THIN_MAGIC, Form, sniff
from archgen._binary.formats.source import DamageError, Source
from archgen._binary.units.completeness import missed_code
from archgen._binary.units.nvidia import Identified, identified_by_exports
from archgen._binary.units.toolkits import ToolkitReader, Toolkits
from archgen._binary.units.unit import Host, Previews, Unit
from archgen._model import ptx
from archgen._model.code import Cause, Image, Kind, Role
from archgen._model.facts import FileKind, Unread
from archgen._model.location import Location
from archgen._model.steps import Advice

_SMALLEST_ELF_HEADER = 52


class Binary(NamedTuple):
    """A library, program, object or static archive, with access to its bytes."""

    member: Member
    units: tuple[Unit, ...] = ()
    unread: tuple[Unread, ...] = ()  # why it cannot be vouched for
    layout: Layout | None = None  # of the file itself; a static archive has none
    cpu: str | None = None
    links: tuple[str, ...] = ()
    own_name: str = ""  # by which other files link it
    nvidia: Identified | None = None

    @property
    def location(self) -> Location:
        return self.member.location

    @property
    def form(self) -> Form | None:
        return self.member.form

    @property
    def hosts(self) -> dict[Host, list[Unit]]:
        units_by_host: dict[Host, list[Unit]] = {}
        for unit in self.units:
            units_by_host.setdefault(unit.host, []).append(unit)
        return units_by_host


class _Part(NamedTuple):
    """The file itself, or one object of a static archive."""

    layout: Layout | None
    units: list[Unit]
    unread: list[Unread]


def read(member: Member, toolkits: Toolkits = Toolkits.OF_ALL_UNITS) -> Binary:
    source = member.content
    if isinstance(source, Unread):
        return Binary(member, unread=(source,))
    reader = _PartReader(member.location.path, toolkits, member.payload_at)
    parts = list(reader.parts(source, member.form, name="", depth=0))
    units = tuple(unit for part in parts for unit in part.units)
    unread = [unread for part in parts for unread in part.unread]
    unread += _unknown_images(units)
    if member.unread_payload:
        unread.append(member.unread_payload)

    layout = None if member.form is Form.AR else parts[0].layout
    if layout is None and member.form in (Form.ELF, Form.COFF):
        layout = BrokenLayout(source, _kind_by_name(member.location.path))
    layouts = [unit.host.layout for unit in units]
    if layout:
        layouts.append(layout)
    own_name = layout.own_name() if layout else ""
    exports = (name for part in parts if part.layout for name in part.layout.exports())
    return Binary(
        member=member,
        units=units,
        unread=tuple(dict.fromkeys(unread)),
        layout=layout,
        cpu=next((host_layout.cpu for host_layout in layouts if host_layout.cpu), None),
        links=tuple(layout.libraries()) if layout else (),
        own_name=own_name,
        nvidia=identified_by_exports(own_name, member.location.path, exports),
    )


class _PartReader:
    def __init__(self, path: str, toolkits: Toolkits, payload_at: int | None) -> None:
        self._path = path
        self._toolkits = toolkits
        self._payload_at = payload_at

    def parts(self, source: Source, form: Form | None, name: str, depth: int) -> Iterator[_Part]:
        """`name` is that of a member of a static archive, and is empty for the file itself."""
        try:
            if form is Form.AR:
                yield from self._objects(source, depth)
            else:
                yield self._part(source, form, name)
            source.verify()
        except DamageError as error:
            yield _Part(None, [], [_damage(name, error.fact)])

    def _objects(self, archive: Source, depth: int) -> Iterator[_Part]:
        from archgen._binary.archives import ar

        if depth >= MAX_NESTING:
            raise DamageError(f"archives are nested deeper than the limit of {MAX_NESTING}")
        for name, member in ar.members(archive):
            if isinstance(member, DamageError):
                yield _Part(None, [], [_damage(name, member.fact)])
                continue
            form = sniff(member, name)
            if form is None and (name.endswith(".o") or _is_blank(member)):
                yield _Part(None, [], [_damage(name, "not an object file that archgen can read")])
            elif form and (form not in BINARIES or is_thin_archive(member)):
                what = "a thin archive" if form is Form.AR else form.value
                fact = f"{name}: {what} inside a static archive"
                yield _Part(None, [], [Unread(fact, Cause.NOT_READ, (Advice.EXTRACT_FROM_THE_ARCHIVE,))])
            else:
                yield from self.parts(member, form, name, depth + 1)

    def _part(self, source: Source, form: Form | None, name: str) -> _Part:
        previews = Previews(source)
        if form in (Form.CUBIN, Form.PTX):
            layout = Layout(source)
            scanned = Scan([_bare_image(source, form)], [], [])
        elif source.seeks_cheaply:
            layout = _layout(source, form)
            toolkit_reader = ToolkitReader(source, sampled=self._is_sampled(layout))
            scanned = scan(source, self._spans_to_scan(layout), toolkit_reader.with_toolkits)
        else:
            scanned = self._scan_stream(source, previews)
            layout = _layout(source, form)
        if blank := blank_part(layout, form):
            raise DamageError(f"it is blank from some point on: {blank} is all zeros")
        damage = scanned.damage or islice(missed_code(layout, scanned.containers), 1)
        host = Host(layout, form, scanned.containers, name, previews)
        units = [*_units(host, scanned.containers), *(Unit(host, text, Role.TEXT) for text in scanned.texts)]
        return _Part(layout, units, [_damage(name, fact) for fact in damage])

    def _spans_to_scan(self, layout: Layout) -> list[tuple[int, int]]:
        """The files of an archive that a program carries are members of their own."""
        limit = self._payload_at or layout.source.size
        return [(start, min(end, limit)) for start, end in layout.spans_to_scan()]

    def _is_sampled(self, layout: Layout) -> bool:
        if self._toolkits is Toolkits.OF_OWN_UNITS:
            return identified_by_exports(layout.own_name(), self._path, layout.exports()) is not None
        return self._toolkits is Toolkits.SAMPLED

    def _scan_stream(self, source: Source, previews: Previews) -> Scan:
        """A member of a zip is best read once and forwards, and its section table is at its end."""
        sampled = self._toolkits is Toolkits.SAMPLED
        toolkit_reader = ToolkitReader(source, sampled=sampled)

        def while_at_hand(container: Container) -> Container:
            container = toolkit_reader.with_toolkits(container)
            if not sampled:
                previews.of_container(container)
            return container

        return scan(source, [(0, source.size)], while_at_hand)


def is_thin_archive(source: Source) -> bool:
    return source.peek(0, len(THIN_MAGIC)) == THIN_MAGIC


def _is_blank(source: Source) -> bool:
    return (
        source.size > 0 and not any(source.peek(0, _SMALLEST_ELF_HEADER)) and source.is_zeros(0, source.size)
    )


def _kind_by_name(path: str) -> FileKind:
    if path.lower().endswith((".o", ".obj")):
        return FileKind.LINK_INPUT
    return FileKind.LIBRARY if looks_like_a_binary(path) else FileKind.PROGRAM


def _damage(member_name: str, fact: str) -> Unread:
    return Unread(f"{member_name}: {fact}" if member_name else fact)


def _units(host: Host, containers: list[Container]) -> Iterator[Unit]:
    sections = [_section_at(host.layout.fatbin_sections, container.offset) for container in containers]
    has_relocatable = any(section and section.name.startswith(RELOCATABLE) for section in sections)
    # A link's stub has no entry when the build has only PTX, and must not pass for a unit that was emptied.
    may_have_stub = any(host.member or not container.entries for container in containers)
    links = host.layout.device_links() if has_relocatable or may_have_stub else set()
    for container, section in zip(containers, sections, strict=True):
        if section is None and not container.entries:
            continue  # with no entry and no section, the magic number is only chance
        if section is None:
            role = Role.EMBEDDED if host.layout.sections else Role.PLAIN
        elif section.name.startswith(RELOCATABLE):
            role = Role.RELOCATABLE
        else:
            role = Role.LINK if container.offset in links else Role.PLAIN
        yield Unit(host, container, role)


def _unknown_images(units: tuple[Unit, ...]) -> Iterator[Unread]:
    for unit in units:
        for entry in unit.container.entries:
            if entry.image.target.kind is Kind.UNKNOWN:
                fact = f"the entry at {entry.offset:#x} is of an unknown kind"
                yield Unread(fact, Cause.UNKNOWN_IMAGE, (Advice.UPGRADE_ARCHGEN, Advice.IGNORE))


def _layout(source: Source, form: Form | None) -> Layout:
    if form is Form.COFF:
        return coff.Coff(source)
    if form is Form.ELF and (source.peek(0, 6) == elf.MAGIC_64_LE or source.size < _SMALLEST_ELF_HEADER):
        return elf.Elf(source)
    layout = Layout(source)
    if form is Form.FATBIN:
        layout.sections.append(Section(name=FATBIN, offset=0, size=source.size, address=0))
    return layout


def _section_at(sections: list[Section], offset: int) -> Section | None:
    index = bisect_right(sections, offset, key=lambda section: section.offset) - 1
    if index >= 0 and offset < sections[index].offset + sections[index].size:
        return sections[index]
    return None


def _bare_image(source: Source, form: Form) -> Container:
    data = source.read(0, source.size, "the image")
    image = Image(Cubin(data).target(), toolkit_of([data])) if form is Form.CUBIN else ptx_image(data)
    if image is None:
        raise DamageError("it has no .version and .target, so it is not PTX")
    if form is Form.PTX and not ptx.is_whole(data):
        raise DamageError("cut short: its text stops in the middle of a statement or a function")
    return fatbin.bare_container(image, 0, source.size)
