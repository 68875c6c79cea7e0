"""The driver is asked what it would load on GPUs that are not there. No code runs.

To ask a newer driver, put its forward-compatibility package's folder on LD_LIBRARY_PATH.
"""

import json
import sys
from pathlib import Path

import pytest

from archgen._model.code import Kind
from archgen._model.fleet import Gpu
from archgen._model.versions import parse_capability, parse_release
from archgen._rule import load
from support import ARCHGEN, NO_JIT, run, units_in
from support.cuda import NVCC, compile_object, gencode, link

pytestmark = [pytest.mark.gpu, pytest.mark.nvcc]

CAPABILITIES = ("7.5", "8.0", "8.6", "8.7", "8.8", "8.9", "9.0", "10.0", "10.3", "11.0", "12.0", "12.1")
BLACKWELL = ("10.0", "10.3", "12.0", "12.1")
CUBINS = ("75", "80", "86", "87", "88", "89", "90a", "100", "100f", "103a", "110", "120a", "120f", "121")
OTHERS = ("ptx80", "ptx90a", "ptx100f", "80 ptx86", "87 ptx75", "100a ptx100", "80 120 ptx120")


def ask_driver(capabilities, paths):
    program = Path(__file__).with_name("programs") / "ask_driver.py"
    return json.loads(run(sys.executable, program, ",".join(capabilities), *paths, env=NO_JIT))


def test_the_rule_agrees_with_this_driver(tmp_path):
    (tmp_path / "k.cu").write_text("__global__ void k(int *out) { *out = 1; }")
    paths = []
    for targets in (*CUBINS, *OTHERS):
        paths.append(tmp_path / f"{targets}.fatbin")
        run(NVCC, "-fatbin", *gencode(targets), tmp_path / "k.cu", "-o", paths[-1])
    report = ask_driver(CAPABILITIES, paths)

    for path in paths:
        (unit,) = units_in(path)
        expected = {}
        for number in CAPABILITIES:
            gpu = Gpu("", parse_capability(number), cuda_compat=parse_release(report["level"]))
            image = load(unit.images, gpu).image
            expected[number] = {Kind.CUBIN: "cubin", Kind.PTX: "ptx"}[image.target.kind] if image else "none"
        assert report["choices"][str(path)] == expected, (path.stem, report["level"])


def test_blackwell_takes_the_cubins_that_a_repair_adds(tmp_path):
    objects = [compile_object(tmp_path, name, "80 ptx80") for name in ("first", "second")]
    library = link(tmp_path / "libk.so", objects, "80", "-shared")

    def choices():
        paths = []
        for unit in units_in(library):
            if not unit.is_empty():
                paths.append(tmp_path / f"{len(paths)}.fatbin")
                paths[-1].write_bytes(library.read_bytes()[unit.container.offset :][: unit.container.size])
        assert len(paths) == len(objects)
        by_path = ask_driver(BLACKWELL, paths)["choices"]
        return {choice for by_capability in by_path.values() for choice in by_capability.values()}

    assert choices() == {"ptx"}
    run(*ARCHGEN, "repair", library, "--in-place", "--gpu", "B200", "--gpu", "RTX 5090")
    assert choices() == {"cubin"}
