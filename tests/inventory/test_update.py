"""`scan -o` on a fleet file that is already there."""

import pytest

import archgen
from support import write
from support.saved_forms import SAVED_FORMS

ABOVE = "# yaml-language-server: $schema=fleet.schema.json\ndriver: 550.90  # sinfo does not say\n\n"
BELOW = "\n# Zoë – ask before changing\naliases: {RTX: Quadro RTX 6000}\npolicy:\n  ptx: none\n"  # noqa: RUF001
ROWS = "gpus:\n  - name: Quadro RTX 6000\n    capability: 7.5\n    count: 8\n    hosts: n[1-2]\n"
SETTINGS = "driver: '550.90'", "aliases: {RTX: Quadro RTX 6000}", "policy: {ptx: none}"


@pytest.fixture
def update(cli, tmp_path):
    def call(before):
        write(tmp_path, {"fleet.yaml": before, "sinfo": "n[1-2] gpu:rtx:4\n"})
        result = cli("scan", "sinfo", "-o", "fleet.yaml")
        assert result.code == 0, result.err
        fleet = archgen.load_fleet(tmp_path / "fleet.yaml")
        assert [(gpu.name, gpu.count, str(gpu.driver)) for gpu in fleet.gpus] == [
            ("Quadro RTX 6000", 8, "550.90")
        ]
        assert fleet.policy.ptx == "none"
        return (tmp_path / "fleet.yaml").read_text(), result.err

    return call


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        "gpus: [gone]\n",
        "GPUs:\n- T4\n\n- name: A100\n  count: 2\n",
        "gpus: [\n  T4,\n  A100,\n]\n",
        "gpus:\n",
    ],
)
def test_only_the_rows_change(update, rows):
    text, stderr = update(ABOVE + rows + BELOW)
    assert text == ABOVE + ROWS + BELOW
    assert stderr == ""


def test_a_file_with_no_rows_gets_them(update):
    text, stderr = update(ABOVE + BELOW.rstrip())
    assert text == ABOVE + BELOW + ROWS
    assert stderr == ""


def test_a_comment_among_the_rows_is_shown(update):
    text, stderr = update(f"{ABOVE}gpus:\n  - T4  # on loan\n# - V100\n  - L4\n{BELOW}")
    assert text == ABOVE + ROWS + BELOW
    assert "# on loan" in stderr
    assert "# - V100" in stderr


@pytest.mark.parametrize(
    "before",
    [
        "# mine\n{" + ",\n".join((*SETTINGS, "gpus: [T4]\n")) + "}",
        "# mine\n  " + "\n  ".join((*SETTINGS, "gpus: [T4]")),
        "# mine\ngpus: [{name: T4, driver: &old '550.90'}]\ndriver: *old\n" + "\n".join(SETTINGS[1:]),
    ],
    ids=["in braces", "indented", "an anchor among the rows"],
)
def test_a_file_that_cannot_be_cut_by_lines_keeps_its_settings(update, before):
    _, stderr = update(before)
    assert "# mine" in stderr


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_as_people_save_it(update, form):
    text, _ = update(SAVED_FORMS[form]("\n".join(("gpus: [T4]", *SETTINGS, ""))))
    assert ROWS in text


def test_a_file_that_is_not_a_fleet_is_not_replaced(cli, tmp_path):
    write(tmp_path, {"notes.txt": "my notes", "names": "Tesla T4"})
    assert cli("scan", "names", "-o", "notes.txt").code == 2
    assert (tmp_path / "notes.txt").read_text() == "my notes"
