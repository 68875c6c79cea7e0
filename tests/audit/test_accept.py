"""The accepted-findings file."""

import pytest

from archgen._check.accepted import load_accepted
from support import DATA, write
from support.cuda import compile_object, link
from support.fatbins import container
from support.packages import installed, library, wheel
from support.saved_forms import SAVED_FORMS

STORED = DATA / "accepted-format-1.yaml"
ACCEPT = ("--accept", "accepted.yaml")


def release(version, **libraries):
    files = {
        f"frame/lib{name}-{version * 8}.so.{version}": library(*units.split(","))
        for name, units in libraries.items()
    }
    return wheel("frame", version, files)


def audit(cli, tmp_path, files, *options):
    write(tmp_path, files)
    return cli("audit", *files, "--driver=580", "--gpu=T4", *options)


def test_an_entry_survives_an_upgrade_and_nothing_worse(cli, tmp_path):
    main = "sm_75 sm_80,sm_75 sm_80"
    assert (
        audit(
            cli, tmp_path, release("1", main=main, linalg="sm_80"), "--accept-current", "accepted.yaml"
        ).code
        == 0
    )
    written = (tmp_path / "accepted.yaml").read_text()
    assert ("version: 1" in written, "files: [liblinalg.so]" in written, 'reason: ""' in written) == (
        True,
        True,
        True,
    )
    assert audit(cli, tmp_path, release("2", main=main, linalg="sm_80 sm_90"), *ACCEPT)[::2] == (0, "")
    worse = {
        "a new GPU": (release("3", main=main, linalg="sm_80"), "--gpu=RTX 2080"),
        "a new cause": (release("4", main="compute_75,compute_75", linalg="sm_80"),),
        "a new library": (release("5", main=main, linalg="sm_80", more="sm_80"),),
        "all of the package": (release("6", linalg="sm_80"),),
    }
    assert {name: audit(cli, tmp_path, *case, *ACCEPT).code for name, case in worse.items()} == dict.fromkeys(
        worse, 1
    )
    cured = audit(cli, tmp_path, release("7", main=main, linalg="sm_75"), *ACCEPT)
    assert (cured.code, "accepted.yaml:5: the entry for frame" in cured.err) == (0, True)


def test_writing_again_keeps_reasons_and_drops_what_is_cured(cli, tmp_path):
    files = {
        "a.so": container("sm_80"),
        'odd: "name" [1].so': container("sm_80"),
        "gone.so": container("sm_80"),
    }
    command, path = ("check", write(tmp_path / "libs", files), "--gpu", "H100"), tmp_path / "accepted.yaml"
    cli(*command, "--accept-current", path)
    path.write_text(path.read_text().replace('reason: ""', "reason: known"))
    write(tmp_path / "libs", {"gone.so": container("sm_90"), "new.so": container("compute_80")})
    assert "1 finding newly accepted, 2 kept, 1 dropped" in cli(*command, "--accept-current", path).err
    assert [each.reason for each in load_accepted(str(path)).entries] == ["known", "known", ""]
    assert cli(*command, *ACCEPT, "--json").json["gpus"][0]["outcome"] == "partial"


@pytest.mark.nvcc
def test_one_source_is_accepted_and_another_with_the_same_fault_is_not(cli, tmp_path):
    good, hopper, stale = (
        compile_object(tmp_path, *each) for each in (("good", "80 90"), ("hopper", "90"), ("stale", "90"))
    )
    command = ("check", "k.so", "--gpu", "A100", "--gpu", "H100")
    link(tmp_path / "k.so", [good, hopper], "80", "-shared", "--cudart=none")
    assert (cli(*command).code, cli(*command, "--accept-current", "accepted.yaml").code) == (1, 0)
    for objects, code in (([hopper, good], 0), ([stale, hopper, good], 1)):
        link(tmp_path / "k.so", objects, "80", "-shared", "--cudart=none")
        assert (cli(*command, *ACCEPT).code, cli(*command, "--accept", STORED).code) == (code, code)
    # It is meant for 9.0, so there it must load.
    compile_object(tmp_path, "hopper", "80")
    assert cli("check", hopper, "--gpu", "H100", "--accept", STORED).code == 1


def test_a_broad_entry_does_not_accept_what_could_not_be_read(cli, tmp_path):
    write(
        tmp_path,
        installed("p", "1", {"k.so": library("sm_80")[:-99]}) | {"accepted.yaml": "accept: [{file: k.so}]"},
    )
    assert [cli(command, ".", "--gpu", "H100", *ACCEPT).code for command in ("check", "audit")] == [3, 3]


def entries(path):
    return [each._replace(place="") for each in load_accepted(str(path)).entries]


def test_format_1():
    assert [tuple(each)[:-1] for each in entries(STORED)] == [
        (
            "frame",
            ("liblinalg.so",),
            (),
            "no-image",
            "fails",
            "part",
            ("Tesla T4",),
            "",
            "nothing on those nodes calls linear algebra",
        ),
        ("", (), ("src/hopper.cu",), "", None, "", (), "9.0", ""),
        ("", ("libold*",), ("a.cu", "ops::kernel"), "", "jit", "", ("8.6",), "", ""),
    ]


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_as_people_save_it(tmp_path, form):
    assert entries(write(tmp_path, {"a": SAVED_FORMS[form](STORED.read_text())}) / "a") == entries(STORED)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("version: 2\nfuture: 1", "a:1: unknown format version"),
        ("accept:\n- {gpus: T4}", "a:2: this entry names no"),
        ("accept:\n- {sorce: a.cu}", "did you mean 'source'"),
        ("accept:\n- {file: a, files: b}", "repeats another key"),
        ("accept:\n- {file: a, gpus: []}", "empty list"),
        ("accept:\n- file: a\n  outcome: bad", "a:3: 'bad' is not an outcome"),
        ("accept:\n- file: a\n  only: 9.0a", "a:3: '9.0a' is not a range"),
        ("gpus: [T4]", "unknown key 'gpus'"),
    ],
)
def test_mistakes(cli, tmp_path, text, words):
    result = cli("check", write(tmp_path, {"a": text}), "--gpu", "T4", "--accept", "a")
    assert (result.code, words in result.err) == (2, True)
