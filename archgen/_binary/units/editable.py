"""Why something cannot be edited. `audit` asks before it offers a repair, and the editor before it edits."""

from archgen._binary.formats import elf
from archgen._binary.formats.elf import Elf
from archgen._binary.formats.layout import LTO_ASSEMBLY
from archgen._binary.formats.sniff import AR_MAGIC, Form
from archgen._binary.formats.source import Slice, Source
from archgen._binary.units.reader import Binary, is_thin_archive
from archgen._binary.units.unit import Host, Unit
from archgen._model.code import OUTSIDE_SECTIONS
from archgen._model.facts import Obstacle

_FIRST_RESERVED_SECTION = 0xFF00
_ARCHIVE_HEADER_END = b"`\n"
_INDEX_NAMES = (b"/", b"/SYM64/")


def why_not_editable(binary: Binary, growing: Unit | None = None) -> Obstacle | None:
    """Why the file cannot be replaced; and if a unit is given, why that unit cannot gain a cubin."""
    reason = _why_not_replaceable(binary)
    if not reason and growing:
        reason = _why_not_growable(binary, growing)
    if reason:
        return Obstacle(reason)
    if binary.member.is_in_a_package:
        reason = "it is inside a tar file, package, image or second zip, which must be unpacked first"
        return Obstacle(reason, until_unpacked=True)
    return None


def why_not_resizable(binary: Binary, host: Host) -> str:
    """Why this host must keep its length. Pruning then leaves zeros in the place of what it takes out."""
    archive = binary.member.content
    if (
        binary.form is Form.AR
        and isinstance(archive, Source)
        and (reason := _why_archive_is_rigid(archive, host))
    ):
        return reason
    if host.form is Form.FATBIN:
        return ""
    if not isinstance(host.layout, Elf):
        what = "such a file" if host.form is None or host.form is Form.ELF else host.form.value
        return f"archgen cannot change the size of {what}"
    if reason := _why_elf_is_rigid(host.layout, len(host.containers)):
        return reason
    if host.references.has_stray_wrapper:
        return "one of its wrappers does not point at a fat binary"
    return ""


def _why_not_replaceable(binary: Binary) -> str:
    source = binary.member.content
    if isinstance(source, Source) and is_thin_archive(source):
        return "it is a thin archive, which holds only paths"
    if binary.unread:
        return f"it is not understood: {binary.unread[0].fact}"
    if binary.form in (Form.CUBIN, Form.PTX):
        return f"it is {binary.form.value}, with no fat binary around it"
    if binary.member.is_outside_the_paths:
        return "only a link leads to it, and it lies outside the paths that were given"
    return ""


def _why_not_growable(binary: Binary, unit: Unit) -> str:
    if unit.role in OUTSIDE_SECTIONS:
        return "it is outside the fat binary sections, where the program finds it by itself"
    if any(image.grouped for image in unit.images):
        return "it has a concat group"
    if reason := why_not_resizable(binary, unit.host):
        return reason
    if unit.host.form is not Form.FATBIN and unit.container.offset not in unit.host.references.movable:
        return "archgen cannot move this code safely, because it cannot find every pointer to it"
    return ""


def _why_elf_is_rigid(layout: Elf, unit_count: int) -> str:
    header = layout.header
    if layout.cpu not in ("x86_64", "aarch64") or header.kind not in elf.ORDINARY_FILES:
        return f"archgen does not edit this kind of ELF file ({layout.cpu})"
    if not header.section_count:
        return "it has no section table, or too many sections"
    if header.section_count >= _FIRST_RESERVED_SECTION - len(layout.fatbin_sections) - unit_count:
        return "it has too many sections"
    if any(section.name.startswith(LTO_ASSEMBLY) for section in layout.sections):
        return "it was compiled with -flto, so the linker takes its device code from a second copy"
    table_end = header.sections_at + header.section_count * elf.SECTION.size
    end = max(table_end, *(section.offset + section.size for section in layout.sections))
    if not layout.source.is_zeros(end, layout.source.size):
        return "other data follows its ELF structures, and may be found by its offset"
    return ""


def _why_archive_is_rigid(archive: Source, host: Host) -> str:
    from archgen._binary.archives import ar

    member = host.layout.source
    if not isinstance(member, Slice) or member.whole is not archive:
        return "it is an archive that holds another archive"
    if archive.peek(member.start - len(_ARCHIVE_HEADER_END), len(_ARCHIVE_HEADER_END)) != _ARCHIVE_HEADER_END:
        return "it is a BSD archive"
    first_name, size, _ = archive.unpack(ar.HEADER, len(AR_MAGIC), "the symbol index")
    second_name = archive.peek(len(AR_MAGIC) + ar.HEADER.size + int(size) + int(size) % 2, 16)
    if first_name.startswith((b"__.SYMDEF", b"#1/")) or second_name.rstrip() in _INDEX_NAMES:
        return "its symbol index is of the BSD or the Windows kind"
    return ""
