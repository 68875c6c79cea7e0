"""Read text in whatever form people save or paste it, and clean it up without changing line numbers."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import AnyStr

from archgen._base.errors import ArchgenError

_MIB = 1 << 20
_BOMS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_TYPOGRAPHY = {
    "\u00a0\u2007\u2009\u202f\u3000": " ",
    "\u200b\u2060\ufeff\u00ad": "",
    "\u2018\u2019": "'",
    "\u201c\u201d": '"',
    "\u2010\u2011\u2013\u2212": "-",
}
_FULL_WIDTH = "[\uff10-\uff19\uff21-\uff3a\uff41-\uff5a\uff0e]"  # as East Asian keyboards type them
_FULL_WIDTH_OFFSET = 0xFEE0  # from an ASCII character to its full-width form
_COLOUR = r"\x1b\[[0-9;?]*[A-Za-z]"
# A Markdown fence, or a shell prompt with its command:
# `$ cat fleet.yaml`, `(venv) me@host:~$ nvidia-smi`, `[me@host ~]# sinfo`, `PS C:\> ...`
_PROMPT = (
    r"(?m)^(?:\([\w.-]+\) )?"
    r"(?:\$|\[?[\w.-]+@[\w.-]+(?:[: ] ?[^\s$#%]*)? ?\]?[$#%]"
    r"|bash-[\d.]+[$#]|(?:PS )?[A-Z]:\\[^>\n]*>|```\w*$)"
    r"(?:(?<=>)| |$).*"
)


def read_text(path: str, limit_mib: int) -> str:
    """Read a file, or stdin for `-`, and clean its text up with `plain`."""
    return plain(read_verbatim(path, limit_mib))


def read_verbatim(path: str, limit_mib: int) -> str:
    """Read and decode a file, or stdin for `-`, without cleaning its text up."""
    return "".join(read_pieces(path, limit_mib))


def read_pieces(path: str, limit_mib: int) -> Iterator[str]:
    """Yield a file's decoded text in pieces of whole lines. A gzipped file is decompressed."""
    blocks = _blocks(path, limit_mib)
    first_block = next(blocks, b"")
    if encoding := _marked_encoding(first_block):
        texts = codecs.iterdecode(chain([first_block], blocks), encoding, "replace")
        pieces = _whole_lines(texts, "\n")
    else:
        pieces = map(decode, _whole_lines(chain([first_block], blocks), b"\n"))
    for piece in pieces:
        if "\0" in piece:
            is_spreadsheet = path.lower().endswith((".xls", ".xlsx", ".ods")) or first_block.startswith(b"PK")
            hint = "if it is a spreadsheet, save it as CSV" if is_spreadsheet else "is it the right file?"
            raise ArchgenError("not a text file", place=path, hint=hint)
        yield piece


def _blocks(path: str, limit_mib: int) -> Iterator[bytes]:
    """Yield the file's bytes, one MiB at a time."""
    too_large = ArchgenError(
        f"larger than the limit of {limit_mib} MiB", place=path, hint="check that this is the right file"
    )
    read_errors: tuple[type[Exception], ...] = (OSError,)
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            if os.fstat(file.fileno()).st_size > limit_mib * _MIB:
                raise too_large
            read = file.read
            if file.peek(2).startswith(b"\x1f\x8b"):
                import gzip
                import zlib

                read = gzip.GzipFile(fileobj=file).read
                read_errors = (OSError, EOFError, zlib.error)
            for mib_read, block in enumerate(iter(lambda: read(_MIB), b"")):
                if mib_read == limit_mib:
                    raise too_large
                yield block
    except read_errors as error:
        reason = getattr(error, "strerror", None)
        hint = "check the path" if reason else "it is cut short or damaged; copy it again"
        raise ArchgenError(f"cannot read it: {reason or error}", place=path, hint=hint) from None


def _whole_lines(blocks: Iterable[AnyStr], line_end: AnyStr) -> Iterator[AnyStr]:
    """Regroup blocks to end at line ends. The last is never split, so a small file is one piece."""
    empty = line_end[:0]
    held: list[AnyStr] = []
    for block in blocks:
        if held and line_end in held[-1]:
            head, _, tail = held.pop().rpartition(line_end)
            yield empty.join(held) + head + line_end
            held = [tail]
        held.append(block)
    yield empty.join(held)


def _marked_encoding(data: bytes) -> str | None:
    """The encoding that a byte order mark shows, or that the zero bytes of UTF-16 show."""
    for bom, encoding in _BOMS:
        if data.startswith(bom):
            return encoding
    for start, encoding in ((1, "utf-16-le"), (0, "utf-16-be")):
        if data[start:8:2] == b"\0\0\0\0":
            return encoding
    return None


def decode(data: bytes) -> str:
    """Decode UTF-8, or else Windows-1252. This never fails."""
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def with_line_feeds(text: str) -> str:
    """The text with Windows and old Mac line ends changed to line feeds."""
    return re.sub(r"\r+\n|\r", "\n", text) if "\r" in text else text


def plain(text: str, *, keep_commands: bool = False) -> str:
    """Remove what terminals and word processors add: colours, typography and lines with a shell prompt."""
    text = with_line_feeds(text)
    if "\x1b" in text:
        text = re.sub(_COLOUR, "", text)
    if not text.isascii():
        text = _without_typography(text)
    # Every prompt has one of these signs. Look for them first, as compiling the pattern slows `flags`.
    if not keep_commands and any(sign in text for sign in ("$", "@", ">", "```", "bash-")):
        text = re.sub(_PROMPT, "", text)
    return text.rstrip("\x1a")  # the end-of-file mark of DOS


def _without_typography(text: str) -> str:
    import unicodedata

    text = re.sub(_FULL_WIDTH, lambda match: chr(ord(match[0]) - _FULL_WIDTH_OFFSET), text)
    text = unicodedata.normalize("NFC", text)
    for fancy, simple in _TYPOGRAPHY.items():
        # Text with straight quotes may be JSON, where straightening a quote inside a string would end it.
        if simple == '"' and '"' in text:
            continue
        text = re.sub(f"[{fancy}]", simple, text)
    return text
