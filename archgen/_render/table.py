"""Aligned columns."""

import io
from collections.abc import Iterable, Sequence

from archgen._base.phrases import one_line


def table(
    header: Sequence[str], rows: Iterable[Sequence[object]], width: int, right: Sequence[str] = ()
) -> str:
    """The last column wraps to the width; those named in `right` hold numbers."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False)
    for name in header:
        grid.add_column(name, justify="right" if name in right else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(one_line(str(cell))) for cell in row))  # Text, as names are not markup
    page = io.StringIO()
    Console(file=page, width=width, color_system=None).print(grid)
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())
