"""Counts as people type them mean the same in an inventory, in a fleet file and after --gpu."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import archgen
from archgen._catalog.tables import rows
from archgen._fleet.counts import counted_names
from support import DATA, fleet_of, table, write

NAMES = [row[0] for row in rows("gpus")] + [row["name"] for row in table(DATA / "gpu-names.tsv")]
FORMS = ("{n}x {name}", "{n} x {name}", "{n}\u00d7 {name}", "{name} x{n}", "{name} (x{n})", "{name} ({n}x)")


def load(tmp_path, text):
    return archgen.load_fleet(write(tmp_path, {"f.yaml": text}) / "f.yaml")


def counts(fleet):
    return [(gpu.count, str(gpu.capability)) for gpu in fleet.gpus]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("8x A100", [(8, "8.0")]),
        ("8xA100", [(8, "8.0")]),
        ("8 A100", [(8, "8.0")]),
        ("1,024x H100 80GB", [(1024, "9.0")]),
        ("2 x T4, 1 x V100", [(2, "7.5"), (1, "7.0")]),
        ("2x T4,4x L4", [(2, "7.5"), (4, "8.9")]),
        ("4x 4090 + T4", [(4, "8.9"), (1, "7.5")]),
        ("2x GTX TITAN X and A100 x4", [(2, "5.2"), (4, "8.0")]),
        ("Tegra X2", [(1, "6.2")]),
        ("6000 Ada", [(1, "8.9")]),
        ("80 GB A100", [(1, "8.0")]),
    ],
)
def test_everywhere_alike(tmp_path, scan, text, expected):
    assert counts(fleet_of(text)) == counts(load(tmp_path, f"gpus:\n- {text}")) == expected
    scanned = [row.split()[-2:] for row in scan(text)]
    assert sorted((int(count[1:]), capability) for capability, count in scanned) == sorted(expected)


@pytest.mark.slow
def test_no_name_is_taken_for_a_count():
    assert [name for name in NAMES if any(part.number is not None for part in counted_names(name))] == []


@pytest.mark.slow
@given(
    st.lists(
        st.tuples(st.sampled_from(rows("gpus")), st.integers(3, 9999), st.sampled_from(FORMS)),
        min_size=1,
        max_size=3,
    )
)
def test_what_is_written_is_read_back(parts):
    text = ", ".join(form.format(n=count, name=row[0]) for row, count, form in parts)
    assert counted_names(text) == [(row[0], count) for row, count, _ in parts]


def test_a_row_s_other_keys_hold_for_each_of_its_gpus(tmp_path):
    fleet = load(tmp_path, "aliases: {old: V100}\ngpus:\n- {name: 2x T4 + 4x old, driver: 535}")
    assert counts(fleet) == [(2, "7.5"), (4, "7.0")]
    assert {str(gpu.driver) for gpu in fleet.gpus} == {"535"}
    with pytest.raises(archgen.ArchgenError, match="has a count, and the row another"):
        load(tmp_path, "gpus: [{name: 2x T4, count: 4}]")


@pytest.mark.parametrize(
    ("row", "expected", "warning"),
    [
        ("titanx", (1, "6.1"), "GTX TITAN X (5.2); taking the first"),
        ("Quadro 6000", (1, "2.0"), "Quadro RTX 6000 (7.5); taking the first"),
        ("16 V100", (1, "7.0"), "write '16x V100'"),
        ("{name: TITAN X, capability: 5.2}", (1, "5.2"), None),
        ("{name: 8x A100, capability: 8.0}", (1, "8.0"), None),
    ],
)
def test_a_stored_row_keeps_its_meaning(tmp_path, row, expected, warning):
    fleet = load(tmp_path, f"gpus:\n- {row}")
    assert counts(fleet) == [expected]
    if warning:
        assert len(fleet.warnings) == 1
        assert warning in fleet.warnings[0]
    else:
        assert not fleet.warnings
