"""Find an archive that a program or a script carries behind its own code."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from archgen._binary.archives.items import Item
from archgen._binary.formats import coff, elf
from archgen._binary.formats.sniff import BINARIES, HEAD, Form, sniff
from archgen._binary.formats.source import BytesSource, DamageError, Slice, Source
from archgen._model.code import Cause
from archgen._model.facts import Unread
from archgen._model.steps import Advice, Unpack

_SMALLEST_BUNDLE = 1 << 16  # less than this between a program's segments and its section table is only tables
_LONGEST_SCRIPT = 4 << 20  # that is searched for the start of a payload
_CHUNK = 1 << 16
_BEFORE_THE_NUL = 8192  # compressed data may go on this long before its first NUL
_SHELL = re.compile(rb"#![^\n]*\b(ba|da|k|z)?sh\b")
_APPIMAGE_MARK = b"AI\2"
_APPIMAGE_MARK_AT = 8
# What a script's text has, and the command that unpacks such a script. The first match wins.
_SCRIPT_UNPACKERS = (
    (b"--extract-only", "sh FILE --extract-only --target FOLDER"),  # NVIDIA's driver
    (b"Makeself", "sh FILE --noexec --target FOLDER"),
    (b"END_HEADER", "bash FILE -b -p FOLDER"),  # conda's constructor
)


class Payload(NamedTuple):
    start: int
    items: Iterable[Item] = ()
    unread: Unread | None = None  # why its items are not given


def end_of_code(program: Source, form: Form) -> int | None:
    """Where a program's own code ends, if enough follows it to be an archive. Reads only its headers."""
    try:
        if form is Form.COFF:
            sections = coff.Coff(program).sections
            end = max((section.offset + section.size for section in sections), default=program.size)
            return end if coff.is_image(program) and end < program.size else None
        return _end_of_elf(program)
    except DamageError:
        return None  # the program's reader reports it


def payload_of_program(program: Source, code_end: int) -> Payload | None:
    from archgen._binary.archives import pyinstaller

    try:
        if bundle := pyinstaller.bundle_in(program, code_end):
            return Payload(bundle.start, bundle.items)
        # Windows pads a program's last section with zeros.
        first_bytes = program.peek(code_end, HEAD)
        start = code_end + len(first_bytes) - len(first_bytes.lstrip(b"\0"))
        form = sniff(Slice(program, start, program.size - start, "appended data"), "")
        if payload := _zip_payload(program, start, form):
            return payload
    except DamageError as error:
        return Payload(code_end, unread=Unread(f"the archive inside it is damaged: {error.fact}"))
    if form is None or form in BINARIES:
        return None  # a signature, symbols, or bytes that the search for device code covers
    is_an_appimage = program.peek(_APPIMAGE_MARK_AT, len(_APPIMAGE_MARK)) == _APPIMAGE_MARK
    command = "./FILE --appimage-extract" if is_an_appimage else _command_to_cut_at(start)
    return _not_read(start, f"it is a program that carries {form.value}", command)


def payload_of_script(script: Source) -> Payload | None:
    """Text has no NUL, and every archive soon has one."""
    nul_at = _first_nul(script)
    if nul_at is None:
        return None
    from archgen._binary.archives.spool import seekable

    script = seekable(script)
    text = script.read(0, nul_at)
    start, form = _line_that_starts_a_file(script, text)
    if payload := _zip_payload(script, start, form):
        return payload
    if form is None and not _SHELL.match(text):
        return None  # other languages allow a NUL in a string
    commands = [command for mark, command in _SCRIPT_UNPACKERS if mark in text]
    commands.append(_command_to_cut_at(start) if form else "sh FILE --help")
    return _not_read(start, "it is a self-extracting script", commands[0])


def _end_of_elf(program: Source) -> int | None:
    if program.peek(0, len(elf.MAGIC_64_LE)) != elf.MAGIC_64_LE:
        return None
    header = elf.read_header(program)
    segment_ends = [segment.offset + segment.size for segment in elf.read_segments(program, header)]
    if not segment_ends:
        return None
    code_end = max(segment_ends)
    file_end = max(code_end, header.sections_at + header.section_count * elf.SECTION.size)
    if file_end < program.size:
        return file_end
    # On Linux, PyInstaller keeps its archive in a section that is not loaded.
    return code_end if header.sections_at - code_end > _SMALLEST_BUNDLE else None


def _first_nul(script: Source) -> int | None:
    for start in range(0, min(script.size, _LONGEST_SCRIPT), _CHUNK):
        if (nul_at := script.peek(start, _CHUNK).find(b"\0")) >= 0:
            return start + nul_at
    return None


def _line_that_starts_a_file(script: Source, text: bytes) -> tuple[int, Form | None]:
    """The offset and format of the data that follows a script's text, as far as it is recognised."""
    window_at = max(0, len(text) - _BEFORE_THE_NUL)
    window = script.peek(window_at, len(text) - window_at + HEAD)
    for newline in re.finditer(b"\n", text[window_at:]):
        if form := sniff(BytesSource(window[newline.end() : newline.end() + HEAD]), ""):
            return window_at + newline.end(), form
    return len(text), None


def _zip_payload(carrier: Source, start: int, form: Form | None) -> Payload | None:
    """A zip is found from its end, so it need not be the first thing that was appended."""
    from archgen._binary.archives.zips import Archive, may_end_in_a_zip

    if form is not Form.ZIP and not may_end_in_a_zip(carrier, start):
        return None
    try:
        archive = Archive(carrier)
    except DamageError:
        if form is Form.ZIP:
            raise
        return None
    zip_start = archive.preamble().size
    # An installer's last file may be a zip, and it is then not all that the installer holds.
    is_all_of_it = form is Form.ZIP or (form is None and zip_start >= start)
    return Payload(zip_start, archive.items()) if is_all_of_it else None


def _command_to_cut_at(start: int) -> str:
    return f"tail -c +{start + 1} FILE > FOLDER/payload"


def _not_read(start: int, what: str, command: str) -> Payload:
    fact = f"{what}, which archgen does not unpack"
    return Payload(start, unread=Unread(fact, Cause.NOT_READ, (Unpack(command), Advice.IGNORE)))
