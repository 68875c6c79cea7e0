"""Small phrases that messages share."""

import re
from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as '1 file' or '1,200 files'."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(items: Iterable[object], most: int = 6) -> str:
    """Join the distinct items, naming at most `most` of them: 'a, b, c and 4 more'."""
    names = list(dict.fromkeys(map(str, items)))
    text = ", ".join(names[:most])
    if len(names) > most:
        text += f" and {len(names) - most:,} more"
    return text


def size_text(size: float) -> str:
    """A number of bytes in decimal units, such as '1.5 MB'."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} B"


def shortened(text: str, most: int = 60) -> str:
    """The text, cut to `most` characters with a final '...' if it is longer."""
    return text if len(text) <= most else text[: most - 3] + "..."


def printable(text: str) -> str:
    """Escape the characters that would control a terminal or cannot be encoded. Line ends stay."""
    return re.sub("[^\n -~]", _escaped_unless_printable, text)


def _escaped_unless_printable(match: re.Match[str]) -> str:
    character = match[0]
    return character if character.isprintable() else ascii(character)[1:-1]


def one_line(text: str) -> str:
    """Like `printable`, but escape line ends too, so that a name cannot forge a line of a report."""
    return printable(text).replace("\n", "\\n")
