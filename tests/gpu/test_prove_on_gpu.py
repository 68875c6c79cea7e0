"""`prove` on ordinary jobs of PyTorch, JAX and CuPy, and on code that does lack a cubin."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from support import ARCHGEN, run
from support.cuda import NVCC, gencode

pytestmark = pytest.mark.gpu

LAUNCH = Path(__file__).parent / "programs" / "launch.cu"
PRELUDES = {
    "torch": "import torch; x = torch.rand(8, 16, 64, 64, device='cuda')",
    "jax": "import jax, jax.numpy as jnp; x = jnp.ones((8, 16, 64, 64))",
    "cupy": "import cupy; x = cupy.ones((64, 64), 'f')",
}
CONVOLUTION = "torch.nn.Conv2d(16, 16, 3).cuda()(x).sum().item()"
FFT = "torch.fft.fft2(x).real.sum().item()"
RAW_KERNEL = "cupy.RawKernel('extern \"C\" __global__ void raw(float *x) {}', 'raw', backend='nvcc')"


@pytest.fixture
def archgen_on(tmp_path):
    """Run a job under a verb, with the frameworks' own caches empty. Gives the exit code and the JSON."""

    def call(framework, code, *words, **variables):
        if not find_spec(framework):
            pytest.skip(f"needs {framework}")
        caches = (
            "TRITON_CACHE_DIR",
            "TORCHINDUCTOR_CACHE_DIR",
            "PYTORCH_KERNEL_CACHE_PATH",
            "CUPY_CACHE_DIR",
        )
        folder = tmp_path / f"caches-{len(os.listdir(tmp_path))}"
        folder.mkdir()
        environment = os.environ | dict.fromkeys(caches, str(folder)) | variables
        environment["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        command = [*ARCHGEN, *words, "--json", "--", sys.executable, "-c", f"{PRELUDES[framework]}; {code}"]
        done = subprocess.run(command, env=environment, cwd=tmp_path, stdout=subprocess.PIPE)
        return done.returncode, json.loads(done.stdout)

    return call


@pytest.mark.parametrize("options", [(), ("--lenient",)])
def test_cudnn_s_probe_does_not_count(archgen_on, options):
    assert archgen_on("torch", "(x @ x).sum().item()", "prove", *options)[0] == 0
    code, proof = archgen_on("torch", CONVOLUTION, "prove", *options)
    assert code == 0, proof
    (probe,) = proof["excused"]
    assert probe["why"] == "probe"
    assert "libcudnn" in probe["file"]
    assert "cudnn" in probe["package"]


def test_asking_ptxas_for_its_version_compiles_nothing(archgen_on):
    ask = "import triton.backends.nvidia.compiler as compiler; compiler.get_ptxas_version(90)"
    code, proof = archgen_on("torch", ask, "prove")
    assert code == 0, proof


@pytest.mark.parametrize(
    ("framework", "job", "compiler", "file"),
    [
        ("torch", FFT, "driver", "libcufft"),
        ("torch", "torch.special.zeta(x + 2, x).sum().item()", "nvrtc", "libnvrtc"),
        ("torch", "torch.compile(lambda a: (a.sin() + 1).softmax(-1))(x).sum().item()", "ptxas", "ptxas"),
        ("jax", "float(jax.jit(lambda a: jnp.tanh(a @ a).sum())(x))", "ptxas", "ptxas"),
        ("cupy", "float((x @ x + 1).sum())", "nvrtc", "libnvrtc"),
        ("cupy", f"{RAW_KERNEL}((1,), (1,), (x,))", "nvcc", "nvcc"),
    ],
    ids=["FFT", "jiterator", "torch.compile", "JAX", "CuPy", "CuPy with nvcc"],
)
def test_what_is_compiled_by_design_passes_only_when_lenient(archgen_on, framework, job, compiler, file):
    code, proof = archgen_on(framework, job, "prove")
    assert code == 1, proof
    assert "--lenient" in proof["hint"]
    assert "rebuild" not in proof["hint"]
    assert {unit["why"] for unit in proof["compiled"]} == {"by-design"}
    units = [unit for unit in proof["compiled"] if unit["compiler"] == compiler and unit["kernels"]]
    assert file in Path(units[0]["file"]).name

    code, proof = archgen_on(framework, job, "prove", "--lenient")
    assert code == 0, proof
    assert compiler in {unit["compiler"] for unit in proof["excused"]}


def test_ptx_that_nvrtc_hands_to_the_driver_is_by_design(archgen_on):
    code, proof = archgen_on("cupy", "float((x + 1).sum())", "prove", "--lenient", CUPY_COMPILE_WITH_PTX="1")
    assert code == 0, proof
    assert {unit["compiler"] for unit in proof["excused"]} == {"nvrtc"}


@pytest.mark.parametrize("flag", ["-O3", "-lineinfo", "-G", "--no-compress", "-Xptxas=-O1"])
def test_a_missing_cubin_fails_among_what_is_by_design(archgen_on, gpu, tmp_path, flag):
    library = tmp_path / "libstale.so"
    run(NVCC, *gencode("ptx75"), flag, "-shared", "-Xcompiler=-fPIC", LAUNCH, "-o", library)
    job = f"{CONVOLUTION}; {FFT}; import ctypes; ctypes.CDLL('./libstale.so').launch(1)"
    assert archgen_on("torch", job, "prove")[0] == 1
    code, proof = archgen_on("torch", job, "prove", "--lenient")
    assert code == 1, proof
    (unit,) = proof["compiled"]
    assert unit["file"] == str(library)
    assert unit["why"] == "no-cubin"
    assert f"code=sm_{gpu.capability.major}{gpu.capability.minor}" in unit["remedy"]


def test_the_doctor_does_not_advise_rebuilding_cufft(archgen_on):
    code, diagnosis = archgen_on("torch", f"{CONVOLUTION}; {FFT}", "doctor")
    assert code == 1, diagnosis
    (finding,) = [finding for finding in diagnosis["findings"] if finding["kind"] == "jit"]
    assert "by design" in finding["title"]
    assert "keep the JIT cache" in finding["remedy"]
