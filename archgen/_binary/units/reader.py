"""Read one member of the walk, of whatever format, into a Binary."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from archgen._binary.archives.items import MAX_NESTING
from archgen._binary.archives.walk import Member, Unread
from archgen._binary.formats import coff, elf, fatbin
from archgen._binary.formats.compression import unpack
from archgen._binary.formats.cubin import Cubin, toolkit_of
from archgen._binary.formats.fatbin import Container, Entry
from archgen._binary.formats.layout import FATBIN, RELOCATABLE, Layout, Section
from archgen._binary.formats.scan import Scan, ptx_image, scan
from archgen._binary.formats.sniff import BINARIES, THIN_MAGIC, Form, sniff
from archgen._binary.formats.source import DamageError, Source
from archgen._binary.units.completeness import missed_code
from archgen._binary.units.unit import Host, Unit
from archgen._catalog.libraries import VendorLibrary, vendor_library
from archgen._model import ptx
from archgen._model.code import Cause, Image, Kind, Role
from archgen._model.location import Location

# Which cubins to ask for their toolkit. Each answer costs a decompression, and only a known driver needs it.
Dating = Callable[[Entry], bool]


class Binary(NamedTuple):
    """A library, program, object or static archive."""

    location: Location
    form: Form | None = None
    units: tuple[Unit, ...] = ()
    unread: tuple[Unread, ...] = ()  # why it cannot be vouched for
    layout: Layout | None = None  # of the file itself; a static archive has none
    cpu: str | None = None
    libraries: tuple[str, ...] = ()  # that it links
    own_name: str = ""  # by which others link it

    @property
    def vendor(self) -> VendorLibrary | None:
        return vendor_library(self.own_name) or vendor_library(self.location.path)


class _Part(NamedTuple):
    layout: Layout | None
    units: list[Unit]
    unread: list[Unread]


def read(member: Member, dating: Dating | None = None) -> Binary:
    location, source, form = member
    if isinstance(source, Unread):
        return Binary(location, unread=(source,))
    parts = list(_parts(source, form, "", dating, 0))
    units = tuple(unit for part in parts for unit in part.units)
    unread = [each for part in parts for each in part.unread] + list(_strange_images(units))
    layout = None if form is Form.AR else parts[0].layout
    cpu = next(
        (unit.host.layout.cpu for unit in units if unit.host.layout.cpu), layout.cpu if layout else None
    )
    libraries, own_name = (tuple(layout.libraries()), layout.own_name()) if layout else ((), "")
    binary = Binary(location, form, units, tuple(dict.fromkeys(unread)), layout, cpu, libraries, own_name)
    # In NVIDIA's libraries, PTX text is a probe of a few lines, such as cuDNN's test of the hardware.
    return (
        binary._replace(units=tuple(each for each in units if each.role is not Role.TEXT))
        if binary.vendor
        else binary
    )


def _parts(
    source: Source, form: Form | None, member: str, dating: Dating | None, depth: int
) -> Iterator[_Part]:
    """The file itself, or each object of a static archive."""
    try:
        if form is Form.AR:
            yield from _objects(source, dating, depth)
        else:
            yield _part(source, form, member, dating)
        source.verify()
    except DamageError as error:
        yield _unread(member, error.fact)


def _objects(archive: Source, dating: Dating | None, depth: int) -> Iterator[_Part]:
    from archgen._binary.archives import ar

    if depth >= MAX_NESTING:
        raise DamageError(f"archives are nested deeper than the limit of {MAX_NESTING}")
    for name, member in ar.members(archive):
        if isinstance(member, DamageError):
            yield _unread(name, member.fact)
        elif (form := sniff(member, name)) is None and name.endswith(".o"):
            yield _unread(name, "not an object file that archgen can read")
        elif form and (form not in BINARIES or member.peek(0, len(THIN_MAGIC)) == THIN_MAGIC):
            what = "a thin archive" if form is Form.AR else form.value
            remedy = "take it out with `ar x`, and check it by itself"
            yield _Part(None, [], [Unread(f"{name}: {what} inside a static archive", Cause.NOT_READ, remedy)])
        else:
            yield from _parts(member, form, name, dating, depth + 1)


def _unread(member: str, *facts: str) -> _Part:
    return _Part(None, [], [Unread(f"{member}: {fact}" if member else fact) for fact in facts])


def _part(source: Source, form: Form | None, member: str, dating: Dating | None) -> _Part:
    finish = partial(_dated, source, dating)
    if form in (Form.CUBIN, Form.PTX):
        layout, found = Layout(source), Scan([_bare_image(source, form)], [], [])
    elif source.seeks_cheaply:
        layout = _layout(source, form)
        found = scan(source, layout.spans_to_scan(), finish)
    else:  # the section table is at the end, and a zip stream is best read once
        found = scan(source, [(0, source.size)], finish)
        layout = _layout(source, form)
    damage = found.damage or islice(missed_code(layout, found.containers), 1)
    host = Host(layout, form, frozenset(each.offset for each in found.containers), member)
    units = [*_units(host, found.containers), *(Unit(host, text, Role.TEXT) for text in found.texts)]
    return _Part(layout, units, _unread(member, *damage).unread)


def _units(host: Host, containers: list[Container]) -> Iterator[Unit]:
    sections = host.layout.fatbin_sections
    homes = [_section_at(sections, container.offset) for container in containers]
    has_relocatable = any(home and home.name.startswith(RELOCATABLE) for home in homes)
    # A link's stub has no entry when the build has only PTX, and must not pass for a unit that was emptied.
    links_matter = has_relocatable or any(host.member or not each.entries for each in containers)
    links = host.layout.device_links() if links_matter else set()
    for container, home in zip(containers, homes, strict=True):
        if home is None:
            role = Role.EMBEDDED if host.layout.sections else Role.PLAIN
        elif home.name.startswith(RELOCATABLE):
            role = Role.RELOCATABLE
        else:
            role = Role.LINK if container.offset in links else Role.PLAIN
        if container.entries or home:  # with no entry and no section, the magic number is only chance
            yield Unit(host, container, role)


def _dated(source: Source, dating: Dating | None, container: Container) -> Container:
    """Each cubin speaks for itself: after a repair, those of one unit come from different toolkits."""

    def dated(entry: Entry) -> Entry:
        if entry.image.target.kind is not Kind.CUBIN or not dating or not dating(entry):
            return entry
        return entry._replace(image=entry.image._replace(cuda=toolkit_of(unpack(source, entry.payload))))

    return container._replace(entries=tuple(map(dated, container.entries))) if dating else container


def _strange_images(units: tuple[Unit, ...]) -> Iterator[Unread]:
    for unit in units:
        for entry in unit.container.entries:
            if entry.image.target.kind is Kind.UNKNOWN:
                fact = f"the entry at {entry.offset:#x} is of an unknown kind"
                yield Unread(fact, Cause.UNKNOWN_IMAGE, "try a newer archgen; or pass over it with --ignore")


def _layout(source: Source, form: Form | None) -> Layout:
    if form is Form.COFF:
        return coff.Coff(source)
    if form is Form.ELF and (source.peek(0, 6) == elf.MAGIC_64_LE or source.size < 52):
        return elf.Elf(source)
    layout = Layout(source)
    if form is Form.FATBIN:
        layout.sections.append(Section(FATBIN, 0, source.size, 0))
    return layout


def _section_at(sections: list[Section], offset: int) -> Section | None:
    index = bisect_right(sections, offset, key=lambda section: section.offset) - 1
    return sections[index] if index >= 0 and offset < sections[index].offset + sections[index].size else None


def _bare_image(source: Source, form: Form) -> Container:
    data = source.read(0, source.size, "the image")
    image = Image(Cubin(data).target(), toolkit_of([data])) if form is Form.CUBIN else ptx_image(data)
    if image is None:
        raise DamageError("it has no .version and .target, so it is not PTX")
    if form is Form.PTX and not ptx.is_whole(data):
        raise DamageError("cut short: its text stops in the middle of a statement or a function")
    return fatbin.bare_container(image, 0, source.size)
