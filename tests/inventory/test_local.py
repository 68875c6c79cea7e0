import platform
import sys

import pynvml
import pytest

from archgen._fleet.scan import local
from archgen._gpu.driver import Probe
from support import ARCHGEN, run

H100 = "name: H100 capability: 9.0 count: 2 driver: 535.104.05"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("quirks", "row"),
    [
        ("", H100),
        ("no-cuda", H100),
        ("wsl", H100),
        ("misreports", H100),
        ("compat", f"{H100} cuda_compat: 12.8"),
        ("jetson", "name: Orin capability: 8.7 count: 2 cuda_compat: 12.2"),
    ],
)
def test_whole_cards_whatever_the_platform(stand_in_driver, quirks, row):
    output = run(*ARCHGEN, "scan", env=stand_in_driver(quirks) | {"CUDA_VISIBLE_DEVICES": ""})
    assert " ".join(output.split()).endswith(f"gpus: - {row} cpu: {platform.machine()}")
    assert ("NVML says 8.9" in output) == (quirks == "misreports")


@pytest.mark.parametrize(
    ("quirks", "words"), [("mismatch no-cuda", "mismatch"), ("lost", "cannot reach every GPU")]
)
def test_a_broken_driver_is_never_a_guessed_target(stand_in_driver, quirks, words):
    output = run(*ARCHGEN, "flags", "--local", env=stand_in_driver(quirks), expect=3)
    assert words in output
    assert "gencode" not in output


def test_the_local_gpu_is_used_only_when_asked_for(stand_in_driver, tmp_path):
    assert "no fleet was given" in run(*ARCHGEN, "flags", env=stand_in_driver(), cwd=tmp_path, expect=2)
    assert "code=sm_90" in run(*ARCHGEN, "flags", "--local", "--cuda", "12.2", env=stand_in_driver())
    assert "H100" in run(
        sys.executable, "-c", "import archgen; print(archgen.local_fleet())", env=stand_in_driver()
    )


def test_a_gpu_that_may_not_be_opened_leaves_the_others(cli, monkeypatch):
    def refuse(*_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)

    for name in dir(pynvml):
        if name.startswith(("nvmlDeviceGet", "nvmlSystemGet", "nvmlShutdown")):
            monkeypatch.setattr(pynvml, name, refuse)
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCount", lambda: 3)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByIndex", lambda index: index or refuse())
    monkeypatch.setattr(pynvml, "nvmlDeviceGetName", lambda _: "Tesla T4")
    monkeypatch.setattr(local, "probe_driver", lambda **_: Probe())
    result = cli("scan")
    assert result.code == 0
    assert "count: 2" in result.out
    assert "left out 1 GPU that this process may not open" in result.err
