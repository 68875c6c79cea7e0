"""A linked file's program headers: cutting pages out of a segment, and finding room for more headers.

The table itself never moves. With it in a new segment a file still runs, but `strip` then corrupts it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from archgen._binary.formats import elf
from archgen._binary.formats.elf import Elf, Segment
from archgen._binary.formats.layout import Section
from archgen._rewrite.editor.splices import Splice

LOAD, NOTE, PROGRAM_HEADERS = 1, 4, 6
Extent = tuple[int, int]

_FIXED_ADDRESS_PROGRAM = 2
# patchelf adds headers of its own, and overwrites what follows the table unless that is the first section.
_SPARE_HEADERS = 8
# Only the program headers and the dynamic section say where these are.
_SMALL_SECTIONS = (".interp", ".note.gnu.", ".note.ABI-tag", ".note.package")
_LINKING_TABLES = (".hash", ".gnu.hash", ".dynsym", ".dynstr", ".gnu.version")


class Room(NamedTuple):
    """How more program headers will fit."""

    evicted: Extent | None = None  # the sections after the table, which move out of its way
    given_up: Sequence[Segment] = ()  # or note headers; the notes themselves stay, as sections


def without_holes(
    segments: Sequence[Segment], used: Sequence[Extent], vacated: Sequence[Extent], page: int
) -> tuple[list[Segment], list[Splice]]:
    """Split each segment around the vacated pages. Addresses stay, and offsets are still the old file's."""
    others = [(each.offset, each.offset + each.size) for each in segments if each.kind != LOAD and each.size]
    kept, cuts = list[Segment](), list[Splice]()
    for segment in segments:
        rest: Segment | None = segment
        for start, end in _gaps(segment, [*used, *others]) if segment.kind == LOAD else ():
            is_ours = any(start < last and first < end for first, last in vacated)
            ends_it = end == segment.offset + segment.size
            if not rest or not is_ours or (ends_it and segment.memory_size > segment.size):
                continue
            # A segment must hold a section, so an emptied end goes even if no whole page does.
            if end - start >= page or ends_it or start == segment.offset:
                cuts.append(Splice(start, start + (end - start) // page * page))
                kept += [rest._replace(size=start - rest.offset, memory_size=start - rest.offset)] * (
                    start > rest.offset
                )
                rest = None if ends_it else _from(rest, end)
        kept += filter(None, [rest])
    return kept, cuts


def room_for(layout: Elf, count: int, has_annex: bool) -> Room | None:
    """For `count` headers in all, or one more if sections are evicted and need a segment to go to."""
    segments, start = layout.segments(), layout.header.segments_at
    if count <= len(segments):
        return Room()
    home = next(
        (each for each in segments if each.kind == LOAD and 0 <= start - each.offset < each.size), None
    )
    limit = home.offset + home.size if home else start + len(segments) * elf.SEGMENT.size
    after = sorted(
        (each for each in layout.sections if each.size and start < each.offset < limit),
        key=lambda each: each.offset,
    )
    if start < layout.header.sections_at < limit:
        limit = layout.header.sections_at
    free_until = min(limit, after[0].offset if after else limit)
    # In a program without PIE, patchelf would put the dynamic section into spare room, which is read-only.
    is_fixed = layout.header.kind == _FIXED_ADDRESS_PROGRAM
    spare, evictable = (
        (0, _SMALL_SECTIONS) if is_fixed else (_SPARE_HEADERS, _SMALL_SECTIONS + _LINKING_TABLES)
    )
    if start + (count + spare) * elf.SEGMENT.size <= free_until:
        return Room()
    wanted = start + (count + (not has_annex) + spare) * elf.SEGMENT.size
    if wanted <= limit and (evicted := _eviction(after, wanted, segments, evictable)):
        return Room(evicted)
    lacking = count - (free_until - start) // elf.SEGMENT.size
    notes = [each for each in segments if each.kind == NOTE]
    return Room(given_up=notes[: max(0, lacking)]) if lacking <= len(notes) else None


def _eviction(
    after: list[Section], wanted: int, segments: Sequence[Segment], evictable: tuple[str, ...]
) -> Extent | None:
    """The sections that start before `wanted`, and any that share a note header with them."""
    end = wanted
    for number, section in enumerate(after):
        shares_a_header = any(
            each.kind != LOAD and each.offset < section.offset < each.offset + each.size for each in segments
        )
        if section.offset >= wanted and not shares_a_header:
            return (after[0].offset, end) if number else None
        if not section.name.startswith(evictable):
            return None
        end = section.offset + section.size
    return None  # the segment would be left with no section


def _gaps(segment: Segment, used: Sequence[Extent]) -> list[Extent]:
    gaps, position, end = [], segment.offset, segment.offset + segment.size
    for first, last in (*sorted(each for each in used if each[0] < end and each[1] > position), (end, end)):
        if position < first:
            gaps.append((position, first))
        position = max(position, last)
    return gaps


def _from(segment: Segment, offset: int) -> Segment:
    step = offset - segment.offset
    return segment._replace(
        offset=offset,
        address=segment.address + step,
        physical_address=segment.physical_address + step,
        size=segment.size - step,
        memory_size=segment.memory_size - step,
    )
