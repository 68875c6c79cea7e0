"""What stays of a fleet file when a scan replaces its rows."""

import re
from contextlib import suppress
from typing import NamedTuple

from archgen._base.errors import ArchgenError
from archgen._base.text import plain, read_verbatim, with_line_feeds
from archgen._fleet.file import MAX_MIB, Settings, settings_in

# From the key to the last line that is indented or a row. Comments after that belong to what follows.
_ROWS = re.compile(r"(?im)^gpus *:.*\n(?:(?:(?:#.*| *)\n)*(?: +\S|[-\]]).*\n)*")
_COMMENT = re.compile(r"(?m)(?:^|(?<=\s))#.*")


class Kept(NamedTuple):
    settings: Settings
    around_rows: tuple[str, str] | None = None  # None: the settings must be written anew
    lost_comments: tuple[str, ...] = ()


def kept_of(path: str) -> Kept:
    text = with_line_feeds(read_verbatim(path, MAX_MIB)).removesuffix("\n") + "\n"
    settings = settings_in(plain(text), path)
    rows = _ROWS.search(text)
    start, end = rows.span() if rows else (len(text), len(text))
    above, below = text[:start], text[end:]
    # Cutting by lines can break a file in braces, or one whose settings use an anchor among the rows.
    with suppress(ArchgenError):
        if text.strip() and settings_in(plain(f"{above}gpus:\n  - row\n{below}"), path) == settings:
            return Kept(settings, (above, below), tuple(_COMMENT.findall(text, start, end)))
    return Kept(settings, None, tuple(_COMMENT.findall(text)))
