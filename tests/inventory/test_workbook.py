import sys
import zipfile

import openpyxl
import pytest


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    for row in (
        ["Our cluster"],
        [],
        ["Host", "GPU", "Qty", "Driver", "Notes"],
        ["n1", "A100", 8, 550.9, 'two\nlines, one 19" rack'],
        ["n2", None, 8.0, 550.9],
        ["Total", None, 16],
    ):
        book.active.append(row)
    book.active.merge_cells("B4:B5")
    return book


def test_sheets_are_read_with_their_merged_cells(scan, cli, tmp_path, book):
    book.create_sheet("Contacts").append(["Ask the help desk"])
    book.create_sheet("Lab").append(["2x T4"])
    book.save(tmp_path / "assets.xlsx")
    assert scan((tmp_path / "assets.xlsx").read_bytes()) == ["Tesla T4 7.5 x2", "A100 8.0 x16 550.90 n[1-2]"]
    assert "assets.xlsx[Contacts]: passed over" in cli("scan", "assets.xlsx").err


@pytest.mark.parametrize(
    ("value", "words"),
    [("H900", "assets.xlsx[Sheet]:4: unknown GPU"), ("=Z9", "B4 has never been worked out")],
)
def test_errors_name_the_sheet_and_the_place(cli, tmp_path, book, value, words):
    book.active["B4"] = value
    book.save(tmp_path / "assets.xlsx")
    result = cli("scan", "assets.xlsx")
    assert result.code == 2, result.err
    assert words in result.err


def test_a_damaged_workbook(cli, tmp_path):
    with zipfile.ZipFile(tmp_path / "assets.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "<")
    assert "the workbook is damaged" in cli("scan", "assets.xlsx").err


def test_without_the_extra(cli, tmp_path, book, monkeypatch):
    book.save(tmp_path / "assets.xlsx")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    assert "pip install openpyxl" in cli("scan", "assets.xlsx").err
