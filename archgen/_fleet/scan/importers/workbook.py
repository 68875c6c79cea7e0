"""Excel's .xlsx, through openpyxl. Each sheet becomes the text of a table."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from archgen._base.errors import ArchgenError
from archgen._base.text import plain
from archgen._fleet.scan.gpu_mentions import model_like_words
from archgen._fleet.scan.importers import read_inventory
from archgen._fleet.scan.importers.headings import ColumnChoices
from archgen._fleet.scan.importers.spreadsheet import has_header
from archgen._fleet.scan.records import Reading, ScanWarning

MAX_UNPACKED_MIB = 64
MAX_CELLS = 5_000_000
_AS_CSV = "save it as CSV"


def is_workbook(path: str) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "xl/workbook.xml" in archive.namelist()
    except (OSError, zipfile.BadZipFile, NotImplementedError, ValueError):
        return False


def read_workbook(path: str, choices: ColumnChoices) -> Iterator[Reading]:
    """Read each sheet that has a header or mentions a GPU."""
    value_sheets = _sheets(path, values=True)
    formula_sheets = _sheets(path, values=False)
    for values, formulas in zip(value_sheets, formula_sheets, strict=True):
        place = f"{path}[{values.title}]"
        text = _sheet_text(values, formulas, place)
        if has_header(text, choices, min_headings=1) or any(map(model_like_words, text.split("\n"))):
            yield from read_inventory([text], place, choices)
        elif text.strip():
            yield ScanWarning("passed over, as it names no GPU", place)


def _sheets(path: str, *, values: bool) -> list[Any]:
    """Load the sheets, with either the saved value or the formula in each cell that has a formula."""
    try:
        import openpyxl
    except ImportError:
        hint = f"pip install openpyxl, or {_AS_CSV}"
        raise ArchgenError("reading .xlsx needs openpyxl", place=path, hint=hint) from None
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_MIB << 20:
            fact = f"the unpacked workbook is past the limit of {MAX_UNPACKED_MIB} MiB"
            raise ArchgenError(fact, place=path, hint=_AS_CSV)
    try:
        # openpyxl gets an open file, because it refuses a path with an extension that it does not know.
        with warnings.catch_warnings(), open(path, "rb") as file:
            warnings.simplefilter("ignore")  # openpyxl warns about styles and extensions.
            return list(openpyxl.load_workbook(file, data_only=values).worksheets)
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise ArchgenError(f"the workbook is damaged ({error})", place=path, hint=_AS_CSV) from None


def _sheet_text(values: Any, formulas: Any, place: str) -> str:
    """Return a sheet as text with tabs. `values` and `formulas` are the same sheet, loaded in two ways."""
    if values.max_row * values.max_column > MAX_CELLS:
        raise ArchgenError(f"the sheet is past the limit of {MAX_CELLS:,} cells", place=place, hint=_AS_CSV)
    _refuse_uncomputed_formulas(values, formulas, place)
    rows = [list(map(_cell_text, row)) for row in values.values]
    # A cell that is merged down several rows holds for each of them. openpyxl counts from 1.
    for merged in values.merged_cells.ranges:
        column = merged.min_col - 1
        for row in rows[merged.min_row : merged.max_row]:
            row[column] = rows[merged.min_row - 1][column]
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
    return plain(text.getvalue())


def _refuse_uncomputed_formulas(values: Any, formulas: Any, place: str) -> None:
    for row in formulas.iter_rows():
        for cell in row:
            if cell.data_type != "f":
                continue
            result = values[cell.coordinate]
            if result.value is None and result.data_type == "n":
                fact = f"the formula in {cell.coordinate} has never been worked out"
                hint = "open the workbook in a spreadsheet program, and save it"
                raise ArchgenError(fact, place=place, hint=hint)


def _cell_text(value: Any) -> str:
    return "" if value is None else " ".join(str(value).split())
