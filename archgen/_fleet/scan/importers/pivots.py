"""The two layouts that only pivot tables have: a column for each model, and groups within one column."""

import re
from collections.abc import Iterator
from itertools import groupby, islice, pairwise

from archgen._fleet.counts import count_in
from archgen._fleet.scan.importers.headings import DELIMITERS, MAX_LINE, cells_of, header_in
from archgen._fleet.scan.importers.ledger import Ledger
from archgen._fleet.scan.importers.totals import TOTAL
from archgen._fleet.scan.records import ColumnsUsed, GpuRecord, Reading, known
from archgen._fleet.scan.signs import model_like_words, names_a_model

Row = tuple[str, list[str]]  # with its place

_LINES_ABOVE_HEADER = 30


def has_model_columns(text: str) -> bool:
    return _header(list(enumerate(text[:100_000].split("\n")))) is not None


def read_model_columns(ledger: Ledger) -> Iterator[Reading]:
    """`Site,A100,T4` above rows of numbers."""
    found = _header(ledger.lines())
    if found is None:
        return
    start, delimiter, header = found
    ledger.take(start)
    rows = [
        (number, row)
        for number, line in ledger.lines()
        if number > start and (row := _row(line, delimiter, header))
    ]
    # A column of numbers is a model's, whatever it is called, so that an unknown one is asked about.
    models = [
        index
        for index, title in enumerate(header)
        if not TOTAL.fullmatch(title)
        and (model_like_words(title) or _is_counts([row[index] for _, row in rows]))
    ]
    yield ColumnsUsed(f"read counts from {', '.join(repr(header[index]) for index in models)}", ledger.place)
    above = [0] * len(models)
    for number, row in rows:
        place, counts = ledger.take(number), [count_in(known(row[index]) or "0") or 0 for index in models]
        words = [cell for cell in row if re.search("[A-Za-z]", cell)]
        if not (any(map(TOTAL.fullmatch, words)) or (not words and counts == above)):
            above = [sum(pair) for pair in zip(above, counts, strict=True)]
            yield from (
                GpuRecord(header[index], place, gpus=count)
                for index, count in zip(models, counts, strict=True)
            )


def without_groups(rows: list[Row], label: int, count: int) -> list[Row]:
    """Under `Row Labels`, sites alternate with their models, or models with their sites.

    Rows that name no model are dropped only if they add up to the same as those that do.
    """

    def kind(row: Row) -> str:
        text = row[1][label] if max(label, count) < len(row[1]) else ""
        return (
            "other" if not text or TOTAL.fullmatch(text) else "model" if model_like_words(text) else "group"
        )

    runs = [list(run) for name, run in groupby(rows, kind) if name != "other"]
    sums = [sum(count_in(cells[count]) or 0 for _, cells in run) for run in runs]
    if runs[1:] and sums[::2] == sums[1::2]:
        return [row for row in rows if kind(row) != "group"]
    return rows


def _header(lines: list[tuple[int, str]]) -> tuple[int, str, list[str]] | None:
    """Only the first line that names a model can be it: lower down, `n1,A100,T4` is a host's row."""
    for (number, line), (_, below) in islice(pairwise(lines), _LINES_ABOVE_HEADER):
        delimiter = next((each for each in DELIMITERS if each in line), ",")
        cells = cells_of(line[:MAX_LINE], delimiter)
        if header_in(line, ()):
            return None
        if any(map(names_a_model, cells)):
            labels = [cell for cell in cells if not model_like_words(cell)]
            is_header = labels and cells[2:] and not re.search(r"\d", "".join(labels))
            has_counts = re.search(r"\d", below) and _row(below, delimiter, cells)
            return (number, delimiter, cells) if is_header and has_counts else None
    return None


def _row(line: str, delimiter: str, header: list[str]) -> list[str] | None:
    """Its cells, if it has numbers under the models and names none itself."""
    row = cells_of(line[:MAX_LINE], delimiter)
    if not 1 < len(row) <= len(header) or any(map(names_a_model, row)):
        return None
    row += [""] * (len(header) - len(row))
    counts = [cell for cell, title in zip(row, header, strict=True) if model_like_words(title)]
    return row if _is_counts(counts) or not any(counts) else None


def _is_counts(cells: list[str]) -> bool:
    return any(map(known, cells)) and all(count_in(cell) is not None for cell in cells if known(cell))
