"""A build folder that was configured under release 765b768 must keep working after an upgrade.

Such a folder runs a script and reads a settings file that the old release wrote. If these tests
fail, change archgen, and never the files in tests/data/stand-in-765b768.
"""

import json
import shlex
import sys

import pytest

from archgen._steering.settings import read_settings
from support import DATA, ROOT, run, targets_in, write
from support.cuda import NVCC, kernel_source

pytestmark = pytest.mark.nvcc

OLD_FILES = DATA / "stand-in-765b768"


def filled_in(name, values):
    text = (OLD_FILES / name).read_text()
    for placeholder, value in values.items():
        text = text.replace(f"@{placeholder}@", value)
    return text


@pytest.fixture
def old_shadow(tmp_path):
    """A shadow toolkit with the old release's files, which run the archgen under test."""
    shadow = tmp_path / "shadow"
    import_path = json.dumps([str(ROOT), *sys.path])
    script_values = {
        "PYTHON": shlex.quote(sys.executable),
        "PACKAGE": shlex.quote(str(ROOT / "archgen")),
        "SYS_PATH": import_path.replace("'", "'\"'\"'"),  # it stands inside the shell's single quotes
        "SHADOW": shlex.quote(str(shadow)),
    }
    files = {
        "bin/nvcc": filled_in("nvcc", script_values),
        "archgen-settings.json": filled_in("archgen-settings.json", {"NVCC": NVCC}),
    }
    write(shadow, files)
    (shadow / "bin/nvcc").chmod(0o755)
    return shadow


def test_it_compiles_for_the_fleet_in_its_settings(folder, old_shadow):
    write(folder, {"k.cu": kernel_source("k")})
    run(old_shadow / "bin/nvcc", "-arch=sm_90", "-c", "k.cu")
    # `widen` adds the A100, `cover: fewest` gives the L4 no cubin, and `ptx: oldest` picks the PTX.
    assert targets_in(folder / "k.o") == "sm_80 sm_90 compute_80"


def test_it_reports_to_a_new_archgen_build(folder, old_shadow, build):
    write(folder, {"k.cu": kernel_source("k")})
    done = build(f"'{old_shadow}/bin/nvcc' -fatbin k.cu", gpus="T4")
    assert done.code == 0, done.err
    assert done.given == {"k.cu": "sm_75 compute_75"}
    assert targets_in(folder / "k.fatbin") == "sm_75 compute_75"
    assert "configured for another fleet" in done.err


def test_every_key_of_its_settings_is_read_and_written_as_before(old_shadow):
    old_text = (old_shadow / "archgen-settings.json").read_text()
    assert read_settings(str(old_shadow)).to_json() == old_text
