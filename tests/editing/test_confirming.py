"""What the editor confirms, and where its output goes."""

import os

import pytest

from archgen._binary.archives import zip_writer
from archgen._binary.formats.source import BytesSource
from archgen._rewrite.editor.confirm import confirm
from archgen._rewrite.editor.edit import CannotEditError, Change
from archgen._rewrite.editor.splices import Splice, chunks_of, spliced
from support import fleet_of, write
from support.edits import dropping, opened
from support.fatbins import CUBIN, container, entry, zipped
from support.packages import library, tarred

H100 = fleet_of("H100")

WIDE = "sm_75 sm_80 sm_86 compute_80"


@pytest.mark.parametrize(
    ("before", "drop", "cured", "after", "message"),
    [
        ("sm_80 sm_90", "sm_80", False, container("sm_90")[:-8], "is damaged"),
        ("sm_80 sm_90", "sm_80", False, container("sm_90") * 2, "differs in its units"),
        ("sm_80 sm_90", "sm_80", False, container("sm_80 sm_90"), "not as intended"),
        (
            "sm_80 sm_90",
            "sm_80",
            False,
            container(entry("sm_90", payload=CUBIN[:-1] + b"!")),
            "not as intended",
        ),
        ("sm_90 sm_90a", "sm_90a", False, container("sm_90"), "would load other code"),
        ("sm_90 compute_80", "sm_90", False, container("compute_80"), "would load other code"),
        ("sm_80 compute_80", "compute_80", False, container("sm_80"), "would load other code"),
        ("sm_80 compute_80", "sm_80", True, container("compute_80"), "would load other code"),
    ],
    ids=["cut", "doubled", "kept", "altered", "other cubin", "now JIT", "now fails", "not cured"],
)
def test_a_wrong_copy_is_not_confirmed(tmp_path, before, drop, cured, after, message):
    _, binary = opened(write(tmp_path, {"k.fatbin": container(before)}) / "k.fatbin")
    (unit,) = binary.units
    edit = {unit: Change(dropping(unit, drop), cures=frozenset(H100.gpus if cured else ()))}
    with pytest.raises(CannotEditError, match=message):
        confirm(binary, edit, BytesSource(after), H100)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"name": "libother.so"}, "its libraries or its soname"),
        ({"data": container("sm_80")}, "not as intended"),
    ],
    ids=["name", "embedded unit"],
)
def test_a_copy_in_which_something_else_changed_is_not_confirmed(tmp_path, changed, message):
    parts = {"name": "libk.so", "data": container("sm_90")}
    _, binary = opened(write(tmp_path, {"k.so": library("sm_90", **parts)}) / "k.so")
    with pytest.raises(CannotEditError, match=message):
        confirm(binary, {}, BytesSource(library("sm_90", **parts | changed)), H100)


def test_a_wheel_that_was_written_with_a_wrong_checksum_replaces_nothing(cli, tmp_path, monkeypatch):
    original = zipped({"k.fatbin": container("sm_80 sm_90")})
    write(tmp_path, {"k.whl": original})
    monkeypatch.setattr(zip_writer, "crc_of", lambda pieces: 1)
    assert cli("prune", "k.whl", "--in-place", "--gpu", "H100").code == 3
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"k.whl": original}


@pytest.mark.parametrize(("gpu", "warned"), [("H100", False), ("B200", True)])
def test_a_dry_run_foresees_the_sizes_and_the_warnings(cli, tmp_path, gpu, warned):
    wide = container("sm_80 sm_90 compute_90")
    slim = container("sm_90 compute_90")
    write(tmp_path, {"in/k.fatbin": wide, "in/notes.txt": "12345"})
    command = ("prune", "in", "-o", "out", "--gpu=H100", f"--gpu={gpu}", "--json")
    foreseen = cli(*command, "--dry-run").json
    assert not (tmp_path / "out").exists()
    for result in (foreseen, cli(*command).json):
        assert result["input_bytes"] == len(wide) + 5
        assert result["output_bytes"] == len(slim) + 5
        assert ("does not load natively on B200" in str(result["warnings"])) == warned


@pytest.mark.parametrize(
    ("inputs", "output", "written"),
    [("a", "out/", ["out/a"]), ("a b", "out", ["out/a", "out/b"]), ("a", "empty", ["empty/a"])],
)
def test_files_go_into_an_output_folder_under_their_names(cli, tmp_path, inputs, output, written):
    write(tmp_path, dict.fromkeys("ab", container("sm_80 sm_90")))
    (tmp_path / "empty").mkdir()
    assert cli("prune", *inputs.split(), "-o", output, "--gpu=H100").code == 0
    assert {(tmp_path / name).read_bytes() for name in written} == {container("sm_90")}


@pytest.mark.parametrize("output", ["top/in/copy", "top", "file"], ids=["inside", "around", "a file"])
def test_a_folder_is_not_copied_over_anything_that_would_be_lost(cli, tmp_path, output):
    files = dict.fromkeys(("top/in/k.fatbin", "file"), container("sm_80 sm_90"))
    write(tmp_path, files)
    assert cli("prune", "top/in", "-o", output, "--gpu=H100").code == 2
    remaining = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {str(path.relative_to(tmp_path)): path.read_bytes() for path in remaining} == files


def test_a_copy_has_the_folders_modes_and_every_name_of_a_file_that_was_left_whole(cli, tmp_path):
    stale = container("sm_90") + container("sm_80")
    write(tmp_path, {"in/lib/k.fatbin": stale})
    os.link(tmp_path / "in/lib/k.fatbin", tmp_path / "in/lib/twin.fatbin")
    (tmp_path / "in/lib").chmod(0o750)
    assert "left whole" in cli("prune", "in", "-o", "out", "--gpu=H100").err
    assert [path.read_bytes() for path in (tmp_path / "out/lib").iterdir()] == [stale] * 2
    assert (tmp_path / "out/lib").stat().st_mode & 0o777 == 0o750


def test_a_tar_file_is_left_whole(cli, tmp_path):
    original = tarred({"k.fatbin": container("sm_80 sm_90")})
    write(tmp_path, {"k.tar": original})
    result = cli("prune", "k.tar", "--in-place", "--gpu=H100")
    assert result.code == 3
    assert "must be unpacked first" in result.err
    assert (tmp_path / "k.tar").read_bytes() == original


def test_splices_may_touch_and_may_not_overlap():
    source = BytesSource(b"abcdef")
    new = [BytesSource(b"-")]
    assert b"".join(chunks_of(spliced(source, [Splice(3, 5, new), Splice(1, 3)]))) == b"a-f"
    with pytest.raises(CannotEditError, match="overlap"):
        spliced(source, [Splice(2, 5, new), Splice(1, 3)])
