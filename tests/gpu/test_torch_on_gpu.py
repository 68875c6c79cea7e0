import sys
from pathlib import Path

import pytest

from archgen._base.files import shipped_folder
from support import ARCHGEN, NO_JIT, ROOT, run, targets_in, write
from support.cuda import NVCC, kernel_source
from support.docs import recipes

pytestmark = pytest.mark.gpu

EXTENSION = """
#include <torch/extension.h>
__global__ void twice(float *x) { x[threadIdx.x] *= 2; }
PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  module.def("twice", [](torch::Tensor x) { twice<<<1, x.numel()>>>(x.data_ptr<float>()); });
}
"""


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def prove(code, *options, **settings):
    program = f"import torch; x = torch.rand(1024, 1024, device='cuda'); {code}; torch.cuda.synchronize()"
    command = (sys.executable, "-c", program)
    return run(*ARCHGEN, "prove", *options, "--", *command, **settings)


def test_matmul_passes_and_fft_is_caught(torch):
    assert "no JIT" in prove("x @ x")
    assert "fft" in prove("torch.fft.fft(x[0])", expect=1)
    assert "ignored" in prove("torch.fft.fft(x[0])", "--ignore", "*fft*")


def test_nvrtc_is_told_apart(torch, tmp_path):
    output = prove("torch.special.zeta(x + 2, x)", expect=1, env={"PYTORCH_KERNEL_CACHE_PATH": tmp_path})
    assert "through NVRTC" in output
    assert "zeta" in output


@pytest.mark.parametrize(
    ("program", "env"),
    [
        (
            "import torch; torch.ones(9, device='cuda' if torch.cuda.is_available() else 'cpu')",
            {"CUDA_VISIBLE_DEVICES": ""},
        ),
        ("import torch; assert torch.cuda.is_available()", {}),
        ("import os, torch; os.environ['CUDA_CACHE_PATH'] = 'mine'; torch.ones(9, device='cuda')", {}),
        (
            "import os, torch; os.environ['CUDA_CACHE_DISABLE'] = '1';"
            " torch.fft.fft(torch.ones(64, device='cuda'))",
            {},
        ),
    ],
    ids=["CPU fallback", "no context", "moved cache", "disabled cache"],
)
def test_no_evidence_is_no_pass(torch, tmp_path, program, env):
    assert "could not tell" in run(
        *ARCHGEN, "prove", "--", sys.executable, "-c", program, env=env, cwd=tmp_path, expect=3
    )


def test_an_extension_by_the_documented_route(torch, tmp_path):
    files = {
        "setup.py": recipes("docs/setuptools.md", "python")[1],
        "ext.cu": EXTENSION,
        "fleet.yaml": run(*ARCHGEN, "scan"),
    }
    run(sys.executable, "setup.py", "build_ext", "--inplace", cwd=write(tmp_path, files))
    assert "exact" in run(*ARCHGEN, "check", *tmp_path.glob("*.so"), cwd=tmp_path)
    assert "no JIT" in prove(
        "import ext; y = x[0].clone(); ext.twice(y); assert y.equal(x[0] * 2)", cwd=tmp_path
    )


@pytest.mark.parametrize("order", [1, -1], ids=["Torch first", "Torch last"])
def test_a_cmake_project_that_finds_torch(torch, tmp_path, order):
    calls = ["find_package(Torch REQUIRED)\n", "archgen_set_architectures()\n"][::order]
    lists = f"""cmake_minimum_required(VERSION 3.20)\nproject(p LANGUAGES CXX CUDA)
        include(Archgen)\n{"".join(calls)}
        add_library(ext SHARED k.cu)\ntarget_link_libraries(ext PRIVATE torch)\narchgen_verify(ext)"""
    write(tmp_path, {"CMakeLists.txt": lists, "k.cu": kernel_source("k"), "fleet.yaml": "gpus: [T4, A100]"})
    paths = (
        f"-DCMAKE_MODULE_PATH={shipped_folder('cmake')}",
        f"-DCMAKE_PREFIX_PATH={torch.utils.cmake_prefix_path}",
        f"-DCMAKE_CUDA_COMPILER={NVCC}",
    )
    run("cmake", "-S", ".", "-B", "build", *paths, cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    assert targets_in(tmp_path / "build" / "libext.so") == "sm_75 sm_80 compute_80"


def test_a_pruned_torch_with_its_nvidia_libraries_gives_the_same_numbers(torch, tmp_path):
    original = Path(torch.__file__).parent
    folders = (original, original.with_name("nvidia"))
    options = ("-o", tmp_path, "--local", "--include-nvidia")
    print(run(*ARCHGEN, "prune", *folders, *options))
    program = (sys.executable, ROOT / "tests/gpu/programs/layers.py")
    expected = run(*program)
    for loading in ("LAZY", "EAGER"):
        output = run(
            *program, tmp_path, env=NO_JIT | {"PYTHONPATH": tmp_path, "CUDA_MODULE_LOADING": loading}
        )
        assert output == expected
    # cuFFT compiles PTX by design.
    assert run(*program, tmp_path, "fft", env={"PYTHONPATH": tmp_path}) == run(
        *program, original.parent, "fft"
    )


def test_the_environment_that_runs_here_passes_its_audit(torch):
    print(run(*ARCHGEN, "audit", "--local"))
