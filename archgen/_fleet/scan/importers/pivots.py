"""The two layouts that only pivot tables have: a column for each model, and groups within one column."""

import re
from collections.abc import Iterator
from itertools import groupby, islice, pairwise
from typing import NamedTuple

from archgen._fleet.counts import count_in
from archgen._fleet.scan.gpu_mentions import model_like_words, names_a_model
from archgen._fleet.scan.importers.headings import (
    DELIMITERS,
    MAX_LINE,
    MAX_LINES_ABOVE_HEADER,
    cells_of,
    first_delimiter,
    header_in,
)
from archgen._fleet.scan.importers.input_lines import InputLines, NumberedLines
from archgen._fleet.scan.importers.totals import TOTAL
from archgen._fleet.scan.records import ColumnsUsed, GpuRecord, Reading, stated

TableRow = tuple[str, list[str]]  # The row's place, and its cells.


class _ModelHeader(NamedTuple):
    """A header whose titles are GPU models."""

    line_number: int
    delimiter: str
    titles: list[str]


def has_model_columns(text: str) -> bool:
    return _find_header(list(enumerate(text[:100_000].split("\n")))) is not None


def read_model_columns(lines: InputLines) -> Iterator[Reading]:
    """Read a table that has a header such as `Site,A100,T4` above rows of numbers."""
    header = _find_header(lines.remaining())
    if header is None:
        return
    lines.take(header.line_number)
    rows: dict[int, list[str]] = {}
    for number, line in lines.remaining():
        if number > header.line_number and (row := _row_of_counts(line, header)):
            rows[number] = row

    # Any column of numbers is taken for a model's, so that an unknown model is an error and is not lost.
    models: dict[int, str] = {}
    for position, title in enumerate(header.titles):
        if TOTAL.fullmatch(title):
            continue
        if model_like_words(title) or _are_counts([row[position] for row in rows.values()]):
            models[position] = title
    yield ColumnsUsed(f"read counts from {', '.join(map(repr, models.values()))}", lines.place)

    sums = [0] * len(models)
    for number, row in rows.items():
        place = lines.take(number)
        counts = [count_in(stated(row[position])) or 0 for position in models]
        words = [cell for cell in row if re.search("[A-Za-z]", cell)]
        is_total = any(map(TOTAL.fullmatch, words)) if words else counts == sums
        if is_total:
            continue
        sums = [so_far + count for so_far, count in zip(sums, counts, strict=True)]
        for name, count in zip(models.values(), counts, strict=True):
            yield GpuRecord(name=name, place=place, gpus=count)


def without_group_rows(rows: list[TableRow], label_position: int, count_position: int) -> list[TableRow]:
    """Drop the sites from a `Row Labels` column, where runs of sites and runs of models alternate.

    Rows that name no model are dropped only if they add up to the same as those that do.
    """

    def kind_of(row: TableRow) -> str:
        _, cells = row
        if len(cells) <= max(label_position, count_position):
            return "other"
        label = cells[label_position]
        if not label or TOTAL.fullmatch(label):
            return "other"
        return "model" if model_like_words(label) else "group"

    sums = []
    for kind, run in groupby(rows, kind_of):
        if kind != "other":
            sums.append(sum(count_in(cells[count_position]) or 0 for _, cells in run))
    if len(sums) > 1 and sums[::2] == sums[1::2]:
        return [row for row in rows if kind_of(row) != "group"]
    return rows


def _find_header(lines: NumberedLines) -> _ModelHeader | None:
    """Only the first line that names a model can be the header. Lower down, `n1,A100,T4` is a host's row."""
    for (number, line), (_, next_line) in islice(pairwise(lines), MAX_LINES_ABOVE_HEADER):
        delimiter = first_delimiter(line, DELIMITERS)
        cells = cells_of(line[:MAX_LINE], delimiter)
        if header_in(line, gpu_titles=()):
            return None
        if not any(map(names_a_model, cells)):
            continue
        other_titles = [cell for cell in cells if not model_like_words(cell)]
        if len(cells) < 3 or not other_titles or re.search(r"\d", "".join(other_titles)):
            return None
        header = _ModelHeader(line_number=number, delimiter=delimiter, titles=cells)
        if re.search(r"\d", next_line) and _row_of_counts(next_line, header):
            return header
        return None
    return None


def _row_of_counts(line: str, header: _ModelHeader) -> list[str] | None:
    """Return a line's cells, if it has only numbers or blanks under the models, and names no model."""
    row = cells_of(line[:MAX_LINE], header.delimiter)
    if not 1 < len(row) <= len(header.titles) or any(map(names_a_model, row)):
        return None
    row += [""] * (len(header.titles) - len(row))
    under_models = [cell for cell, title in zip(row, header.titles, strict=True) if model_like_words(title)]
    if any(under_models) and not _are_counts(under_models):
        return None
    return row


def _are_counts(cells: list[str]) -> bool:
    filled = [cell for cell in cells if stated(cell)]
    return bool(filled) and all(count_in(cell) is not None for cell in filled)
