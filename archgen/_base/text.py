"""Text as people save and paste it, made plain. Line numbers stay as they were."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import AnyStr

from archgen._base.errors import ArchgenError

_BLOCK = 1 << 20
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
_COLOUR = r"\x1b\[[0-9;?]*[A-Za-z]"
# `$ cat fleet.yaml`, `(venv) me@host:~$ nvidia-smi`, `[me@host ~]# sinfo`, `PS C:\> ...`, a Markdown fence
_PROMPT = (
    r"(?m)^(?:\([\w.-]+\) )?"
    r"(?:\$|\[?[\w.-]+@[\w.-]+(?:[: ] ?[^\s$#%]*)? ?\]?[$#%]"
    r"|bash-[\d.]+[$#]|(?:PS )?[A-Z]:\\[^>\n]*>|```\w*$)"
    r"(?:(?<=>)| |$).*"
)


def read_text(path: str, limit_mib: int) -> str:
    """Read a file, or stdin for `-`, as plain text."""
    return plain(read_verbatim(path, limit_mib))


def read_verbatim(path: str, limit_mib: int) -> str:
    """The same, decoded and no more."""
    return "".join(read_pieces(path, limit_mib))


def read_pieces(path: str, limit_mib: int) -> Iterator[str]:
    """Decoded, in pieces of whole lines. A gzipped file is read as what it holds."""
    blocks = _blocks(path, limit_mib)
    first = next(blocks, b"")
    if encoding := _marked_encoding(first):
        texts = codecs.iterdecode(chain([first], blocks), encoding, "replace")
        pieces = _whole_lines(texts, "\n")
    else:
        pieces = map(decode, _whole_lines(chain([first], blocks), b"\n"))
    for piece in pieces:
        if "\0" in piece:
            is_sheet = path.lower().endswith((".xls", ".xlsx", ".ods")) or first.startswith(b"PK")
            hint = "if it is a spreadsheet, save it as CSV" if is_sheet else "is it the right file?"
            raise ArchgenError("not a text file", place=path, hint=hint)
        yield piece


def _blocks(path: str, limit_mib: int) -> Iterator[bytes]:
    too_large = ArchgenError(
        f"larger than the limit of {limit_mib} MiB", place=path, hint="check that this is the right file"
    )
    faults: tuple[type[Exception], ...] = (OSError,)
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            if os.fstat(file.fileno()).st_size > limit_mib * _BLOCK:
                raise too_large
            read = file.read
            if file.peek(2).startswith(b"\x1f\x8b"):
                import gzip
                import zlib

                read, faults = gzip.GzipFile(fileobj=file).read, (OSError, EOFError, zlib.error)
            for count, block in enumerate(iter(lambda: read(_BLOCK), b"")):
                if count == limit_mib:
                    raise too_large
                yield block
    except faults as error:
        reason = getattr(error, "strerror", None)
        hint = "check the path" if reason else "it is cut short or damaged; copy it again"
        raise ArchgenError(f"cannot read it: {reason or error}", place=path, hint=hint) from None


def _whole_lines(blocks: Iterable[AnyStr], line_end: AnyStr) -> Iterator[AnyStr]:
    """The last block stays whole, so that a small file is one piece."""
    nothing = line_end[:0]
    held: list[AnyStr] = []
    for block in blocks:
        if held and line_end in held[-1]:
            head, _, tail = held.pop().rpartition(line_end)
            yield nothing.join(held) + head + line_end
            held = [tail]
        held.append(block)
    yield nothing.join(held)


def _marked_encoding(data: bytes) -> str | None:
    for bom, encoding in _BOMS:
        if data.startswith(bom):
            return encoding
    for start, encoding in ((1, "utf-16-le"), (0, "utf-16-be")):
        if data[start:8:2] == b"\0\0\0\0":
            return encoding
    return None


def decode(data: bytes) -> str:
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def with_line_feeds(text: str) -> str:
    return re.sub(r"\r+\n|\r", "\n", text) if "\r" in text else text


def plain(text: str, *, keep_commands: bool = False) -> str:
    text = with_line_feeds(text)
    if "\x1b" in text:
        text = re.sub(_COLOUR, "", text)
    if not text.isascii():
        import unicodedata

        # Full-width letters and digits, as East Asian keyboards type them
        text = re.sub(
            "[\uff10-\uff19\uff21-\uff3a\uff41-\uff5a\uff0e]", lambda m: chr(ord(m[0]) - 0xFEE0), text
        )
        text = unicodedata.normalize("NFC", text)
        for fancy, simple in _TYPOGRAPHY.items():
            # In JSON, a typographic quote inside a string would end it.
            if simple != '"' or simple not in text:
                text = re.sub(f"[{fancy}]", simple, text)
    # Every prompt has one of these, and compiling the pattern slows `flags`.
    if not keep_commands and any(sign in text for sign in ("$", "@", ">", "```", "bash-")):
        text = re.sub(_PROMPT, "", text)
    return text.rstrip("\x1a")
