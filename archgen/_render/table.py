"""Aligned columns."""

import textwrap
from collections.abc import Iterable, Sequence

from archgen._base.phrases import one_line

_GAP = "  "
_NARROWEST_LAST_COLUMN = 20


def table(
    header: Sequence[str], rows: Iterable[Sequence[object]], width: int = 1000, right: Sequence[str] = ()
) -> str:
    """The last column wraps to the width. Columns named in `right` hold numbers. The header may be empty."""
    lines = [[one_line(str(cell)) for cell in row] for row in (header, *rows) if row]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    is_right = [name in right for name in header] or [False] * len(widths)
    indent = sum(widths[:-1]) + len(_GAP) * (len(widths) - 1)
    room = max(width - indent, _NARROWEST_LAST_COLUMN)
    texts = []
    for cells in lines:
        first, *rest = (
            [cells[-1]] if len(cells[-1]) <= room else textwrap.wrap(cells[-1], room, break_on_hyphens=False)
        )
        columns = zip([*cells[:-1], first], widths, is_right, strict=True)
        padded = [
            cell.rjust(size) if to_the_right else cell.ljust(size) for cell, size, to_the_right in columns
        ]
        texts.append(_GAP.join(padded).rstrip())
        texts += (" " * indent + piece for piece in rest)
    return "\n".join(texts)


def wrapped(text: str, label: str, width: int) -> str:
    """A paragraph whose lines stand to the right of a label."""
    return textwrap.fill(
        one_line(text),
        width,
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_long_words=False,
        break_on_hyphens=False,
    )
