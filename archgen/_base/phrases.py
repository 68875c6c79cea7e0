"""Small phrases that messages share."""

import re
from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(items: Iterable[object], most: int = 6) -> str:
    """'a, b, c and 4 more', each item once."""
    names = list(dict.fromkeys(map(str, items)))
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def size_text(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} B"


def shortened(text: str, most: int = 60) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def printable(text: str) -> str:
    """Escape what would steer a terminal or cannot be encoded; line ends stay."""
    return re.sub("[^\n -~]", lambda m: m[0] if m[0].isprintable() else ascii(m[0])[1:-1], text)


def one_line(text: str) -> str:
    """So that a name with a line end in it cannot forge a line of a report."""
    return printable(text).replace("\n", "\\n")
