"""Edit a linked ELF file, whose code and data must keep their addresses. docs/binaries.md has the method.

Containers are packed where they are. If they no longer fit, they move to the annex: a new segment above
all others. The pages that either leaves unused are cut out of the file.
"""

import struct
from collections.abc import Iterator
from itertools import pairwise
from math import inf

from archgen._binary.formats import elf
from archgen._binary.formats.elf import Segment
from archgen._binary.formats.source import BytesSource, Slice, Source, Zeros
from archgen._rewrite.editor.edit import LeftAloneError
from archgen._rewrite.editor.elf_file import (
    ElfFile,
    NewContainer,
    Place,
    header_patches,
    laid_out,
    packed,
    table_bytes,
)
from archgen._rewrite.editor.segments import LOAD, PROGRAM_HEADERS, Extent, Room, room_for, without_holes
from archgen._rewrite.editor.splices import Splice, aligned, moved, padded, patch, size_of

_SMALLEST_PAGE, _NO_HOLE = 4096, 1 << 62
_ANNEX_ALIGNMENT = 64
_READABLE, _WRITABLE = 4, 2
# DT_HASH, DT_STRTAB, DT_SYMTAB, DT_GNU_HASH, DT_VERSYM, DT_VERDEF, DT_VERNEED
_TABLE_TAGS = (4, 5, 6, 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE)


class LinkedEdit:
    def __init__(self, file: ElfFile) -> None:
        self._file, self._old = file, file.layout.segments()
        self._loads = [each for each in self._old if each.kind == LOAD]
        self._page = max(_SMALLEST_PAGE, *(each.alignment for each in self._loads), 0)
        self._headers = list(file.headers)
        self._places: dict[int, Place] = {}
        self._offsets: dict[int, int] = {}  # of the containers that stay in their section
        self._annex: list[Source] = []
        self._in_annex: set[int] = set()  # sections, whose offsets count from the annex until it is placed

    def splices(self) -> list[Splice]:
        file, sections = self._file, self._file.parcels
        leaving = {index: self._pack(index, parcels) for index, parcels in sections.items()}
        runs = {index: self._runs(parcels) for index, parcels in sections.items()}
        segments, cuts, room = self._segments(self._used(runs), has_annex=any(leaving.values()))
        segments = [each for each in segments if each not in room.given_up]

        evicted = self._evict(room.evicted) if room.evicted else []
        for index in sections:
            self._describe(index, runs[index], leaving[index])
        annex, home = self._place_annex(cuts)

        segments = [self._settled(each, room.evicted, evicted, cuts) for each in segments]
        if self._annex:
            segments.insert(max(n for n, each in enumerate(segments) if each.kind == LOAD) + 1, home)
        return [
            *self._contents(cuts),
            annex,
            *file.followers(self._places, self._shift_of),
            *self._dynamic_entries(evicted),
            *self._segment_table(segments, room.evicted, cuts),
            *self._section_table([*cuts, annex]),
        ]

    def _segments(self, used: list[Extent], has_annex: bool) -> tuple[list[Segment], list[Splice], Room]:
        """Each hole costs a program header. Where there is no room for those, zeros stay in their place."""
        for smallest_hole in (self._page, _NO_HOLE):
            segments, cuts = without_holes(self._old, used, self._vacated(), smallest_hole)
            if (room := room_for(self._file.layout, len(segments) + has_annex, has_annex)) is not None:
                return segments, cuts, room
        raise LeftAloneError("it has no room for another program header")

    def _pack(self, index: int, parcels: list[NewContainer]) -> list[NewContainer]:
        """Those that must leave. All that can then go, so that tools find them under one section header."""
        old = self._headers[index]
        offsets = packed(parcels, old.offset, old.end, old.alignment)
        self._offsets |= offsets or {each.offset: each.offset for each in parcels if not each.movable}
        return [each for each in parcels if each.offset not in self._offsets]

    def _runs(self, parcels: list[NewContainer]) -> list[list[NewContainer]]:
        """The containers that stay, in groups with less than a page between neighbours."""
        runs: list[list[NewContainer]] = []
        staying = sorted(
            (each for each in parcels if each.offset in self._offsets),
            key=lambda each: self._offsets[each.offset],
        )
        for parcel in staying:
            if not runs or self._offsets[parcel.offset] - self._extent(runs[-1])[1] >= self._page:
                runs.append([])
            runs[-1].append(parcel)
        return runs

    def _extent(self, run: list[NewContainer]) -> Extent:
        return self._offsets[run[0].offset], self._offsets[run[-1].offset] + run[-1].size

    def _used(self, runs: dict[int, list[list[NewContainer]]]) -> list[Extent]:
        header, table = self._file.layout.header, self._file.table
        return [
            (0, 64),
            (header.segments_at, header.segments_at + len(self._old) * elf.SEGMENT.size),
            (table.start, table.end),
            *(
                (each.offset, each.end)
                for n, each in enumerate(self._headers)
                if n not in runs and each.end > each.offset
            ),
            *(self._extent(run) for some in runs.values() for run in some),
        ]

    def _vacated(self) -> list[Extent]:
        return [
            (self._file.headers[index].offset, self._file.headers[index].end) for index in self._file.parcels
        ]

    def _evict(self, block: Extent) -> list[int]:
        """As one block, which keeps the sections' alignments and the notes' order."""
        start, end = block
        # Never at the very start: llvm-strip would align the segment as it does the interpreter's name.
        lead = _ANNEX_ALIGNMENT + start % _ANNEX_ALIGNMENT
        self._annex += (Zeros(lead), Slice(self._file.source, start, end - start, "a section"))
        evicted = [
            n
            for n, each in enumerate(self._headers)
            if start <= each.offset < end and each.flags & elf.LOADED
        ]
        for index in evicted:
            self._to_annex(index, lead + self._headers[index].offset - start, self._headers[index].size)
        return evicted

    def _describe(self, index: int, runs: list[list[NewContainer]], leaving: list[NewContainer]) -> None:
        """A section header for each run and for those that leave. The largest keeps the old one."""
        old = self._file.headers[index]
        groups = sorted(
            [*runs, *filter(None, [leaving])], key=lambda group: -sum(each.size for each in group)
        )
        for rank, group in enumerate(groups):
            own = len(self._headers) if rank else index
            self._headers += [old] * bool(rank)
            if group is leaving:
                start = aligned(size_of(self._annex), max(old.alignment, 8))
                offsets = packed(group, start, inf, old.alignment) or {}
                self._annex += laid_out(group, offsets, size_of(self._annex))
                self._to_annex(own, start, size_of(self._annex) - start)
                self._places |= {was: Place(own, now) for was, now in offsets.items()}
            else:
                (start, end), to_address = self._extent(group), old.address - old.offset
                self._headers[own] = old._replace(offset=start, address=start + to_address, size=end - start)
                self._places |= {
                    each.offset: Place(own, self._offsets[each.offset] + to_address) for each in group
                }

    def _to_annex(self, index: int, offset: int, size: int) -> None:
        self._headers[index] = self._headers[index]._replace(offset=offset, size=size)
        self._in_annex.add(index)

    def _place_annex(self, cuts: list[Splice]) -> tuple[Splice, Segment]:
        """After the last loaded byte. That settles the offset and address of every section."""
        after = max(each.offset + each.size for each in self._loads)
        pieces = [Zeros(-after % _ANNEX_ALIGNMENT), *self._annex] if self._annex else []
        annex = Splice(after, after, padded(pieces, aligned(size_of(pieces), _ANNEX_ALIGNMENT)))
        offset = aligned(moved(after, cuts), _ANNEX_ALIGNMENT)
        # The address is chosen to suit the offset, as padding the file could take 2 MiB.
        address = aligned(max(each.address + each.memory_size for each in self._loads), self._page)
        address += offset % self._page

        size = size_of(self._annex)
        flags = _READABLE | _WRITABLE * any(
            self._headers[index].flags & elf.WRITABLE for index in self._in_annex
        )
        home = Segment(LOAD, flags, offset, address, address, size, size, self._page)

        for index, header in enumerate(self._headers):
            if index in self._in_annex:
                self._headers[index] = header._replace(
                    offset=offset + header.offset, address=address + header.offset
                )
            else:
                before_it = cuts if header.flags & elf.LOADED else [*cuts, annex]
                self._headers[index] = header._replace(offset=moved(header.offset, before_it))
        for was, place in self._places.items():
            if place.section in self._in_annex:
                self._places[was] = place._replace(address=address + place.address)
        return annex, home

    def _shift_of(self, index: int) -> int:
        old = self._file.headers
        return self._headers[index].address - old[index].address if index < len(old) else 0

    def _settled(
        self, segment: Segment, block: Extent | None, evicted: list[int], cuts: list[Splice]
    ) -> Segment:
        if block and segment.kind != LOAD and segment.size and block[0] <= segment.offset < block[1]:
            old, new = self._file.headers[evicted[0]], self._headers[evicted[0]]
            address = segment.address + new.address - old.address
            return segment._replace(
                offset=segment.offset + new.offset - old.offset, address=address, physical_address=address
            )
        return segment._replace(offset=moved(segment.offset, cuts))

    def _contents(self, cuts: list[Splice]) -> Iterator[Splice]:
        """Each edited section's old extent: its containers, and zeros, but for what is cut out."""
        yield from cuts
        for index, parcels in self._file.parcels.items():
            old = self._file.headers[index]
            staying = [each for each in parcels if each.offset in self._offsets]
            edges = sorted(
                {old.offset, old.end, *(min(max(at, old.offset), old.end) for cut in cuts for at in cut[:2])}
            )
            for start, end in pairwise(edges):
                if not any(cut.start <= start < cut.end for cut in cuts):
                    here = [each for each in staying if start <= self._offsets[each.offset] < end]
                    yield Splice(start, end, padded(laid_out(here, self._offsets, start), end - start))

    def _dynamic_entries(self, evicted: list[int]) -> Iterator[Splice]:
        new_address = {self._file.headers[index].address: self._headers[index].address for index in evicted}
        for table in (each for each in self._file.headers if each.kind == elf.DYNAMIC):
            for number, (tag, value) in enumerate(
                self._file.source.table(elf.DYNAMIC_ENTRY, table.offset, table.size)
            ):
                if tag in _TABLE_TAGS and value in new_address:
                    yield patch(
                        table.offset + number * elf.DYNAMIC_ENTRY.size,
                        elf.DYNAMIC_ENTRY.pack(tag, new_address[value]),
                    )

    def _segment_table(
        self, segments: list[Segment], evicted: Extent | None, cuts: list[Splice]
    ) -> Iterator[Splice]:
        start, size = self._file.layout.header.segments_at, len(segments) * elf.SEGMENT.size
        sized = (
            each._replace(size=size, memory_size=size) if each.kind == PROGRAM_HEADERS else each
            for each in segments
        )
        table = BytesSource(b"".join(elf.SEGMENT.pack(*each) for each in sized))
        end = max(start + size, start + len(self._old) * elf.SEGMENT.size, evicted[1] if evicted else 0)
        yield Splice(start, end, padded([table], end - start))
        yield patch(0x20, struct.pack("<Q", moved(start, cuts)))
        yield patch(0x38, struct.pack("<H", len(segments)))

    def _section_table(self, resized: list[Splice]) -> Iterator[Splice]:
        """In its old place if it fits or is last; a later segment could not move by less than a page."""
        old, size, table = self._file.table, self._file.source.size, BytesSource(table_bytes(self._headers))
        is_last = old.end == size and all(each.start <= old.start for each in resized)
        if is_last or table.size == old.end - old.start:
            yield old._replace(pieces=[table])
            yield from header_patches(moved(old.start, resized), len(self._headers))
        else:
            yield Splice(size, size, [Zeros(-size % 8), table])
            yield from header_patches(moved(aligned(size, 8), resized), len(self._headers))
