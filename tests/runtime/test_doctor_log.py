"""`doctor --log`, and the same words for a live driver."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from archgen._catalog.cuda_errors import error_with_code
from archgen._diagnose.doctor.log import diagnose_log
from support import ARCHGEN, run, write
from support.saved_forms import SAVED_FORMS

NO_IMAGE = "RuntimeError: CUDA error: no kernel image is available for execution on the device\n"
BAD_PTX = "CUDA error: the provided PTX was compiled with an unsupported toolchain.\n"
OLD_DRIVER = "CUDA driver version is insufficient for CUDA runtime version\n"
CUTLASS = "ERROR : Arch conditional MMA instruction used without targeting {} compute capability. Aborting.\n"
TORCH = (
    "{} with CUDA capability sm_{} is not compatible with the current PyTorch installation.\n"
    "The current PyTorch install supports CUDA capabilities {}.\n"
)
LOGS = {  # the text, the kind, and words of the evidence or the remedy
    "a list in prose": (
        "this card (RTX 5080, sm_120) cannot use the build, which covers sm_60 sm_70 sm_90\n" + NO_IMAGE,
        "no-image",
        "none of the listed targets (sm_60 sm_70 sm_90) serves GeForce RTX 5080 (12.0)|CUDA 12.8 or later",
    ),
    "a warning and then its error": (
        TORCH.format("NVIDIA GeForce RTX 5060 Ti", 120, "sm_80 sm_90") + NO_IMAGE,
        "no-image",
        "serves GeForce RTX 5060 Ti (12.0)",
    ),
    "a GPU that CUDA 13 dropped": (
        TORCH.format("Tesla V100-SXM2-16GB", 70, "sm_75 sm_80 compute_120"),
        "torch-unsupported",
        "from CUDA 9.0 to 12.9",
    ),
    "a driver too old for any build": (
        "NVIDIA B300, driver 535.104.05\n" + NO_IMAGE,
        "no-image",
        "12.8 to 12.9",
    ),
    "a target that fits, and a driver that is too old for it": (
        "torch 2.9.1+cu130 ['sm_80', 'sm_90'], NVIDIA H100, driver 550.54.14\n" + NO_IMAGE,
        "no-image",
        "update to driver 580 or later",
    ),
    "a warning where PTX serves": (
        TORCH.format("NVIDIA H100", 90, "sm_80 compute_80"),
        "torch-unsupported",
        "compiles compute_80|archgen repair",
    ),
    "a false alarm": (
        "Found GPU0 NVIDIA GB10 which is of cuda capability 12.1.\n"
        "Minimum and Maximum cuda capability supported by this version of PyTorch is\n (8.0) - (12.0)",
        "torch-unsupported",
        "false alarm",
    ),
    "PyTorch's newest wording": (
        "Found GPU0 Orin which is of compute capability (CC) 8.7.\n- 8.0 which supports hardware CC >=8.0",
        "torch-unsupported",
        "(sm_80) serves 8.7|CUDA 11.4 or later",
    ),
    "another package's code": (
        "NVIDIA A100-SXM4-80GB\n['sm_80', 'sm_90']\n" + NO_IMAGE,
        "no-image",
        "not the one that failed",
    ),
    "a variable on a command line": (
        '$ TORCH_CUDA_ARCH_LIST="8.0;8.6" pip install .\nGPU 0: Tesla T4\n' + NO_IMAGE,
        "no-image",
        "(sm_80 sm_86) serves Tesla T4",
    ),
    "nvcc's flags": (
        "nvcc -gencode=arch=compute_80,code=sm_80 -gencode arch=compute_86,code=sm_86 a.cu\nH100\n"
        + NO_IMAGE,
        "no-image",
        "(sm_80 sm_86) serves H100",
    ),
    "no GPU named": ("CUDA error 209 at main.cu:35", "no-image", "--gpu NAME"),
    "a list and no error": ("NVIDIA L4\n['sm_70', 'sm_75']", "no-image", "serves L4 (8.9)"),
    "PTX within a major version": (
        "torch 2.8.0+cu128\nDriver Version: 535.104.05\n" + BAD_PTX,
        "ptx-too-new",
        "driver 570.26 or later|archgen repair",
    ),
    "PTX from the next major version": (
        "ptxas fatal : Unsupported .version 9.0; current version is '8.4'",
        "ptx-too-new",
        "supports CUDA 12.4|driver 580.65.06 or later, or use a build from an older",
    ),
    "an old driver": (
        "CUDA used to build PyTorch: 13.0\nNvidia driver version: 550.54.14\n" + OLD_DRIVER,
        "old-driver",
        "the driver is 550.54.14|update to driver 580 or",
    ),
    "a driver that is not the trouble": (
        "2.4.1+cu121, driver 550.90\n" + OLD_DRIVER,
        "old-driver",
        "new enough",
    ),
    "deviceQuery": ("cudaGetDeviceCount returned 35", "old-driver", "nvidia-smi"),
    "802": ("cudaGetDeviceCount(). Error 802: system not yet\n  initialized", "not-ready", "fabricmanager"),
    "803": ("failed call to cuInit: CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", "driver-mismatch", "reboot"),
    "804": ("Error 804", "compat-unsupported", "cuda-compat"),
    "TensorFlow": (
        "not built with CUDA kernel binaries compatible with compute capability 12.0a. CUDA kernels will be"
        " jit-compiled from PTX, which could take 30 minutes or longer.",
        "no-cubin",
        "runs on 12.0|archgen repair PATH --in-place",
    ),
    "CUTLASS": (
        "NVIDIA H100 PCIe\n" + CUTLASS.format("sm90a"),
        "needs-specific",
        "sm_90a|--features specific",
    ),
    "CUTLASS on another GPU": (
        "NVIDIA B200\n" + CUTLASS.format("sm90a"),
        "needs-specific",
        "another back end",
    ),
}


@pytest.mark.parametrize("name", LOGS)
def test_a_log_gets_its_cause_and_next_step(cli, tmp_path, name):
    text, kind, words = LOGS[name]
    result = cli("doctor", "--log", write(tmp_path, {"log": text}) / "log", "--json")
    (finding,) = result.json["findings"]
    output = " ".join((finding["title"], *finding["evidence"], finding["remedy"]))
    assert result.code == 1
    assert finding["kind"] == kind
    for phrase in words.split("|"):
        assert phrase in output


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_as_people_save_it(cli, tmp_path, form):
    text, _, words = LOGS["a warning and then its error"]
    assert words in cli("doctor", "--log", write(tmp_path, {"log": SAVED_FORMS[form](text)}) / "log").out


@pytest.mark.parametrize(
    "text",
    [
        "",
        "CUDA out of memory. Tried 209.00 MiB",
        "step 802: loss 0.35 on cuda:0",
        "HTTP error 8030",
        "A100 sm_80 sm_90",
    ],
)
def test_an_unknown_log_is_never_a_pass(cli, tmp_path, text):
    result = cli("doctor", "--log", write(tmp_path, {"log": text}) / "log")
    assert result.code == 3
    assert "no error that archgen knows" in result.out


def test_stdin_and_a_named_gpu():
    fleet = ("--gpu", "5090", "--driver", "470")
    output = run(*ARCHGEN, "doctor", "--log", "-", *fleet, input=NO_IMAGE, expect=1)
    assert "CUDA 12.8 or later, and driver 525.60.13 or later" in output


@given(
    st.lists(st.sampled_from([line for text, _, _ in LOGS.values() for line in text.split("\n")]), max_size=6)
)
def test_any_mixture_gets_an_answer(lines):
    diagnosis = diagnose_log("\n".join(lines))
    assert bool(diagnosis.findings) != bool(diagnosis.could_not_tell)
    assert all(finding.evidence and finding.remedy for finding in diagnosis.findings)


def test_a_live_driver_s_error_gets_the_same_words(tmp_path):
    write(tmp_path, {"cuda.c": "int cuInit(unsigned flags) { return 802; }"})
    run("gcc", "-shared", "-fPIC", "cuda.c", "-o", "libcuda.so.1", cwd=tmp_path)
    known = error_with_code(802)
    output = run(*ARCHGEN, "doctor", env={"LD_LIBRARY_PATH": tmp_path}, expect=1)
    assert "cuInit gave error 802" in output
    assert known.cause in output
    assert known.remedy in output


def test_the_json_keys_keep_their_order(cli, tmp_path):
    diagnosis = cli("doctor", "--log", write(tmp_path, {"log": NO_IMAGE}) / "log", "--json").json
    assert list(diagnosis) == ["version", "findings", "checked", "could_not_tell", "command_failure", "ok"]
    assert list(diagnosis["findings"][0]) == ["kind", "title", "evidence", "remedy", "seconds"]
