"""Edited ELF files and archives are well formed, and otherwise unchanged."""

import struct
from functools import cache

import pytest

from archgen._binary.formats.elf import Elf
from archgen._binary.formats.source import BytesSource
from archgen._rewrite.editor.edit import CannotEditError, Change
from archgen._rewrite.editor.hosts import edited
from archgen._rewrite.editor.splices import chunks_of
from support import run, units_in, write
from support.edits import SM_90, apply, dropping, opened
from support.fatbins import container
from support.hosts import RUNTIME, STYLES
from support.packages import library

WIDE = "sm_75 sm_80 sm_86 compute_80"
LOAD, NOTE, PROGRAM_HEADERS = 1, 4, 6
NO_BITS, ALLOCATED = 8, 2
READABLE, WRITABLE = 4, 2
TABLE_TAGS = (4, 5, 6, 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE)  # of symbols, hashes and versions


def assembly(name, *, binding="local", more=""):
    """A unit as nvcc lays it out: the container, its wrapper, and a constructor that registers it."""
    return f"""
    asm(".section .nv_fatbin,\\"a\\"; .balign 8; .{binding} {name}; {name}: .incbin \\"{name}.bin\\";"
        ".section .nvFatBinSegment,\\"aw\\"; .balign 8; {name}_wrapper: .long 0x466243b1, 1; .quad {name}, 0;"
        "{more}; .text");
    extern char {name}_wrapper[] __attribute__((visibility("hidden")));
    void *__cudaRegisterFatBinary(void *);
    __attribute__((constructor)) void {name}_register(void) {{ __cudaRegisterFatBinary({name}_wrapper); }}
    """


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    """`named` and `aliased` are exported, and data points at `pointed`, so none of them may move."""
    folder = tmp_path_factory.mktemp("objects")
    sources = {
        "one": assembly("one"),
        "two": assembly("two"),
        "named": assembly("named", binding="globl"),
        "aliased": assembly("aliased", more=".globl alias; .set alias, aliased"),
        "pointed": assembly("pointed", more=".data; .balign 8; .quad pointed + 16"),
        "main": f'#include "{RUNTIME}"\nchar zeros[100000];\nint main(void) {{ return zeros[99999]; }}',
    }
    for name, text in sources.items():
        write(folder, {f"{name}.c": text, f"{name}.bin": container(WIDE)})
    run("gcc", "-fPIC", "-c", *(f"{name}.c" for name in sources), cwd=folder)
    return folder


@cache
def linked(folder, style, names="one two"):
    output = folder / f"{style} {names}"
    inputs = [f"{name}.o" for name in ("main", *names.split())]
    run("gcc", "-Wl,--hash-style=both", *STYLES[style].flags.split(), *inputs, "-o", output, cwd=folder)
    return output


def contents(path):
    """The bytes of each section that an edit has no reason to touch."""
    data = path.read_bytes()
    touched = (".nv_fatbin", ".nvFatBinSegment", ".rela", ".symtab", ".dynamic")
    return {
        section.name: data[section.offset :][: section.size]
        for section in Elf(BytesSource(data)).sections
        if section.name and not section.name.startswith(touched)
    }


def lasting_segments(path):
    """The program headers that an edit must keep. A note's header may give way, and loads may be split."""
    data = path.read_bytes()
    return [
        (segment.kind, segment.flags, segment.memory_size, data[segment.offset :][: min(segment.size, 8)])
        for segment in Elf(BytesSource(data)).segments()
        if segment.kind not in (LOAD, NOTE, PROGRAM_HEADERS)
    ]


def assert_well_formed(path):
    layout = Elf(BytesSource(path.read_bytes()))
    segments = layout.segments()
    loads = [segment for segment in segments if segment.kind == LOAD]
    for load, next_load in zip(loads, [*loads[1:], None], strict=True):
        assert (load.address - load.offset) % load.alignment == 0
        assert 0 < load.size <= load.memory_size
        assert load.physical_address == load.address
        assert next_load is None or load.address + load.memory_size <= next_load.address
        assert load.size == load.memory_size or load.flags & WRITABLE, (
            "only a writable segment can end in zeros"
        )

    loaded = [section for section in layout.sections if section.flags & ALLOCATED and section.kind != NO_BITS]
    for part in (*loaded, *segments):
        if part.size:
            assert any(
                load.offset <= part.offset <= load.offset + load.size - part.size
                and part.address - part.offset == load.address - load.offset
                for load in loads
            ), part
    assert [section.name for section in loaded if section.address % max(section.alignment, 1)] == []
    assert {segment.size for segment in segments if segment.kind == PROGRAM_HEADERS} <= {56 * len(segments)}
    assert layout.header.sections_at % 8 == 0

    for load in loads:
        inside = [section for section in loaded if 0 <= section.offset - load.offset < load.size]
        assert inside or load.offset == 0, "a segment must hold a section"
        if any(section.name == ".nv_fatbin" for section in inside) and load.offset:
            assert load.flags == READABLE

    starts = {section.address for section in layout.sections}
    (dynamic,) = (section for section in layout.sections if section.name == ".dynamic")
    entries = struct.iter_unpack("<qQ", layout.source.read(dynamic.offset, dynamic.size))
    assert [tag for tag, value in entries if tag in TABLE_TAGS and value not in starts] == []
    notes = {section.offset for section in loaded if section.name.startswith(".note")}
    assert {segment.offset for segment in segments if segment.kind == NOTE} <= notes


def symbols_at_containers(path):
    """The first four bytes at the symbols `one` and `two`; None for one outside the fat binary sections."""
    data = path.read_bytes()
    layout = Elf(BytesSource(data))
    magic_numbers = []
    for line in run("nm", path).splitlines():
        words = line.split()
        if words[-1] in ("one", "two"):
            offset = layout.offset_of(int(words[0], 16))
            magic_numbers.append(struct.unpack_from("<I", data, offset)[0] if offset else None)
    return magic_numbers


@pytest.mark.slow
@pytest.mark.parametrize(
    ("drop", "grow", "left"),
    [
        ("sm_75 sm_86", False, "sm_80 compute_80"),
        ("", True, "sm_75 sm_80 sm_86 sm_90 compute_80"),
        ("sm_75", True, "sm_80 sm_86 sm_90 compute_80"),
    ],
    ids=["shrunk", "grown", "as large"],
)
@pytest.mark.parametrize("style", ["library", "PIE", "no PIE", "no notes", "one text segment"])
def test_an_edited_file_is_well_formed_and_the_rest_of_it_is_unchanged(objects, style, drop, grow, left):
    original = linked(objects, style)
    copy, _ = apply(original, drop, grow)
    assert STYLES[style].registered(copy) == [f"unit: {left}"] * 2
    assert_well_formed(copy)
    assert contents(copy) == contents(original)
    assert lasting_segments(copy) == lasting_segments(original)
    assert symbols_at_containers(copy) == [0xBA55ED50] * 2
    growth = 2 * (len(container(left)) - len(container(WIDE)))
    page = max(segment.alignment for segment in Elf(BytesSource(original.read_bytes())).segments())
    assert copy.stat().st_size - original.stat().st_size < growth + 2 * page


@pytest.mark.parametrize("grow", [False, True], ids=["shrunk", "grown"])
@pytest.mark.parametrize("names", ["one named two", "one pointed two", "aliased one two", "one aliased two"])
def test_a_container_that_something_else_refers_to_keeps_its_address(objects, names, grow):
    def addresses(path):
        layout = Elf(BytesSource(path.read_bytes()))
        return {
            section.address + unit.container.offset - section.offset
            for unit in units_in(path)
            for section in layout.fatbin_sections
            if 0 <= unit.container.offset - section.offset < section.size
        }

    original = linked(objects, "library", names)
    copy, _ = apply(original, "" if grow else "sm_75 sm_86", grow)
    stays = f"unit: {WIDE if grow else 'sm_80 compute_80'}"
    moves = stays.replace("compute", "sm_90 compute") if grow else stays
    pinned = [name not in ("one", "two") for name in names.split()]
    assert STYLES["library"].registered(copy) == [stays if is_pinned else moves for is_pinned in pinned]
    assert sorted(addresses(original))[pinned.index(True)] in addresses(copy)
    assert_well_formed(copy)


def test_in_an_object_a_container_moves_with_its_global_symbol(objects, tmp_path):
    run("ld", "-r", "one.o", "named.o", "-o", tmp_path / "k.o", cwd=objects)
    copy, _ = apply(tmp_path / "k.o", "sm_75 sm_86", grow=True)
    sections = Elf(BytesSource(copy.read_bytes())).sections
    assert [section.name for section in sections if section.offset % max(section.alignment, 1)] == []
    run("gcc", objects / "main.o", copy, "-o", tmp_path / "program")
    assert STYLES["PIE"].registered(tmp_path / "program") == ["unit: sm_80 sm_90 compute_80"] * 2


def test_a_section_table_that_is_not_last_moves_to_the_end_when_it_grows(objects, tmp_path):
    data = linked(objects, "library", "one named two").read_bytes()
    copy, _ = apply(write(tmp_path, {"k.so": data + bytes(3)}) / "k.so", grow=True)
    assert_well_formed(copy)
    assert contents(copy) == contents(tmp_path / "k.so")
    assert [len(unit.images) for unit in units_in(copy)] == [4, 5, 5]


def member(name, data):
    return b"%-48s%-10d`\n" % (name, len(data)) + data + b"\n" * (len(data) % 2)


@pytest.mark.parametrize(
    "indexes",
    [member(b"/", bytes(5)) + member(b"/", bytes(8)), member(b"__.SYMDEF", bytes(8))],
    ids=["Windows", "BSD"],
)
def test_members_stay_in_place_behind_an_index_that_is_not_rewritten(objects, tmp_path, indexes):
    data = b"!<arch>\n" + indexes + member(b"one.o/", (objects / "one.o").read_bytes())
    copy, why_as_long = apply(write(tmp_path, {"k.a": data}) / "k.a", "sm_75")
    assert "symbol index" in why_as_long
    assert copy.stat().st_size == len(data)


def test_an_archive_is_edited_past_an_untouched_member_and_an_odd_one(tmp_path):
    def archive(targets, padding):
        return (
            b"!<arch>\n"
            + member(b"a.fatbin/", container("sm_90"))
            + member(b"b.fatbin/", container(targets) + padding)
        )

    write(tmp_path, {"k.a": archive("sm_80 sm_90", b"\0")})
    source, binary = opened(tmp_path / "k.a")
    last = binary.units[-1]
    pieces, _ = edited(source, binary, {last: Change(dropping(last, "sm_80"))})
    assert b"".join(chunks_of(pieces)) == archive("sm_90", b"")


def test_members_of_an_inner_archive_stay_in_place(objects, tmp_path):
    inner = b"!<arch>\n" + member(b"one.o/", (objects / "one.o").read_bytes())
    data = b"!<arch>\n" + member(b"inner.a/", inner)
    copy, why_as_long = apply(write(tmp_path, {"k.a": data}) / "k.a", "sm_75")
    assert "another archive" in why_as_long
    assert copy.stat().st_size == len(data)


def test_a_container_that_cannot_move_is_not_grown(objects):
    source, binary = opened(linked(objects, "library", "one named two"))
    with pytest.raises(CannotEditError, match="cannot be moved"):
        edited(source, binary, {binary.units[1]: Change(add=(SM_90,))})


def test_an_archive_s_index_follows_its_members(objects, tmp_path):
    odd = write(tmp_path, {"odd.txt": "odd"}) / "odd.txt"
    members = ("one.o", odd, "two.o", "main.o")
    run("ar", "rcs", tmp_path / "k.a", *members, cwd=objects)
    copy, _ = apply(tmp_path / "k.a", "sm_75 sm_86", grow=True)
    run("gcc", "-uone_register", "-utwo_register", copy, "-o", tmp_path / "program")
    assert STYLES["PIE"].registered(tmp_path / "program") == ["unit: sm_80 sm_90 compute_80"] * 2
    assert run("ar", "p", copy, "odd.txt") == "odd"


def test_a_member_that_cannot_shrink_gets_zeros_in_the_right_place(tmp_path):
    write(tmp_path, {"k.o": library("sm_75 sm_90") + b"a payload"})
    run("ar", "rcS", "k.a", "k.o", cwd=tmp_path)
    copy, why_as_long = apply(tmp_path / "k.a", "sm_75")
    old = container("sm_75 sm_90")
    expected = (tmp_path / "k.a").read_bytes().replace(old, container("sm_90").ljust(len(old), b"\0"))
    assert "other data follows" in why_as_long
    assert copy.read_bytes() == expected
