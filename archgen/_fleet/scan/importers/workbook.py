"""Excel's .xlsx, through openpyxl. Each sheet becomes the text of a table."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from archgen._base.errors import ArchgenError
from archgen._base.text import plain
from archgen._fleet.scan.importers import read_inventory
from archgen._fleet.scan.importers.headings import Answers
from archgen._fleet.scan.importers.spreadsheet import has_header
from archgen._fleet.scan.records import Note, Reading
from archgen._fleet.scan.signs import model_like_words

MAX_MIB = 64  # unpacked
MAX_CELLS = 5_000_000
_AS_CSV = "save it as CSV"


def is_workbook(path: str) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "xl/workbook.xml" in archive.namelist()
    except (OSError, zipfile.BadZipFile, NotImplementedError, ValueError):
        return False


def read_workbook(path: str, answers: Answers) -> Iterator[Reading]:
    for values, formulas in zip(_sheets(path, values=True), _sheets(path, values=False), strict=True):
        place = f"{path}[{values.title}]"
        text = _text(values, formulas, place)
        if has_header(text, answers, 1) or any(map(model_like_words, text.split("\n"))):
            yield from read_inventory([text], place, answers)
        elif text.strip():
            yield Note("passed over, as it names no GPU", place)


def _sheets(path: str, *, values: bool) -> list[Any]:
    try:
        import openpyxl
    except ImportError:
        hint = f"pip install openpyxl, or {_AS_CSV}"
        raise ArchgenError("reading .xlsx needs openpyxl", place=path, hint=hint) from None
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_MIB << 20:
            raise ArchgenError(f"unpacked, it is past the limit of {MAX_MIB} MiB", place=path, hint=_AS_CSV)
    try:
        with warnings.catch_warnings(), open(path, "rb") as file:  # as a file, so that any name will do
            warnings.simplefilter("ignore")  # about styles and extensions
            return list(openpyxl.load_workbook(file, data_only=values).worksheets)
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise ArchgenError(f"the workbook is damaged ({error})", place=path, hint=_AS_CSV) from None


def _text(values: Any, formulas: Any, place: str) -> str:
    if values.max_row * values.max_column > MAX_CELLS:
        raise ArchgenError(f"the sheet is past the limit of {MAX_CELLS:,} cells", place=place, hint=_AS_CSV)
    for cell in (cell for row in formulas.iter_rows() for cell in row if cell.data_type == "f"):
        result = values[cell.coordinate]
        if result.value is None and result.data_type == "n":
            fact = f"the formula in {cell.coordinate} has never been worked out"
            raise ArchgenError(
                fact, place=place, hint="open the workbook in a spreadsheet program, and save it"
            )
    rows = [["" if value is None else " ".join(str(value).split()) for value in row] for row in values.values]
    # A cell that is merged down several rows holds for each of them.
    for merged in values.merged_cells.ranges:
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
    return plain(text.getvalue())
