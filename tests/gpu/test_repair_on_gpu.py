"""Repaired programs run with the JIT and its cache disabled, and print what the originals print."""

import shutil

import pytest

from support import ARCHGEN, NO_JIT, run, write
from support.cuda import compile_object, link

pytestmark = pytest.mark.gpu

FIRST = """
#include <cstdio>
__device__ float offset;
extern "C" int second(float *);
__global__ void fill(float *out) { out[threadIdx.x] = sinf(threadIdx.x + offset); }
extern "C" int first() {
  float *out, half = 0.5f, host[32];
  if (cudaMalloc(&out, sizeof host) || cudaMemcpyToSymbol(offset, &half, sizeof half)) return 1;
  fill<<<1, 32>>>(out);
  if (cudaGetLastError() || second(out) || cudaMemcpy(host, out, sizeof host, cudaMemcpyDefault)) return 1;
  for (float value : host) printf("%a ", value);
  return 0;
}
"""
SECOND = """
__global__ void scale(float *out) { out[threadIdx.x] *= expf(out[threadIdx.x]); }
#ifdef __CUDACC_RDC__
extern __device__ float offset;
__global__ void start(float *out) { *out += offset; __threadfence(); scale<<<1, 32>>>(out); }
extern "C" int second(float *out) { start<<<1, 1>>>(out); return cudaGetLastError(); }
#else
extern "C" int second(float *out) { scale<<<1, 32>>>(out); return cudaGetLastError(); }
#endif
"""
MAIN = 'extern "C" int first();\nint main() { return first(); }'
LINKS = {
    "PIE": (),
    "no PIE": ("-Xlinker=-no-pie", "-Xcompiler=-no-pie"),
    "packed relocations": ("-Xlinker=-z,pack-relative-relocs",),
    "2 MiB pages": ("-Xlinker=-z,noseparate-code,-z,max-page-size=0x200000",),
}


@pytest.fixture(scope="module", params=["", "-rdc=true"], ids=["whole", "rdc"])
def objects(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")
    flags = request.param.split()
    write(folder, {"main.cpp": MAIN})
    built = [
        compile_object(folder, name, "75 80 ptx80", *flags, source=text)
        for name, text in (("a", FIRST), ("b", SECOND))
    ]
    return [*built, folder / "main.cpp"]


def assert_prints_without_jit(program, expected):
    assert run(program, env=NO_JIT) == expected
    assert run(program, env=NO_JIT | {"CUDA_MODULE_LOADING": "EAGER"}) == expected


@pytest.mark.parametrize("style", LINKS)
@pytest.mark.parametrize("options", ["", "--prune --ptx=none"])
def test_a_program(objects, tmp_path, style, options):
    program = link(tmp_path / "program", objects, "75 80 ptx80", *LINKS[style])
    expected = run(program)
    run(program, env=NO_JIT, expect="failure")
    run(*ARCHGEN, "repair", program, "--in-place", "--local", *options.split())
    assert_prints_without_jit(program, expected)
    for tool in (["strip"], ["patchelf", "--set-rpath", "/opt/" + "long/" * 50]):
        if shutil.which(tool[0]):
            run(*tool, program)
            assert_prints_without_jit(program, expected)


@pytest.mark.parametrize("kind", ["library", "archive"])
def test_a_library(objects, tmp_path, kind):
    *code, main = objects
    library = tmp_path / {"library": "libk.so", "archive": "libk.a"}[kind]
    link(library, code, "75 80 ptx80", "-shared" if kind == "library" else "-lib")
    expected = run(link(tmp_path / "before", [main, library], "80 ptx80"))
    run(*ARCHGEN, "repair", library, "--in-place", "--local")
    assert_prints_without_jit(link(tmp_path / "after", [main, library], "90"), expected)


def test_with_a_ptxas_that_has_no_nvlink(objects, tmp_path):
    program = link(tmp_path / "program", objects, "75 80 ptx80")
    expected = run(program)
    write(tmp_path, {"ptxas": '#!/bin/sh\nexec "ptxas" "$@"'})
    (tmp_path / "ptxas").chmod(0o755)
    options = ("--in-place", "--local", "--ptxas", tmp_path / "ptxas")
    run(*ARCHGEN, "repair", program, *options)
    assert_prints_without_jit(program, expected)
