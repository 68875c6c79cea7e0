"""Findings about JIT: what a run compiled, and settings that make every run compile it again."""

from collections.abc import Iterator, Sequence

from archgen._base.phrases import counted, listed, size_text
from archgen._model.evidence import CacheSettings, CompiledUnit, DoctorFinding, Proof, WhyCompiled
from archgen._model.ptx import short_name

# A smaller cache cannot hold a few large units. This is the limit when no run shows how much is needed.
_SMALL_CACHE_BYTES = 32 << 20

_FROM_PTX = ("jit", "The driver compiles PTX whenever its cache is cold")
_FROM_PTX_BY_DESIGN = ("jit", "A library has the driver compile PTX, by design")
_THROUGH_NVRTC = ("nvrtc", "The program compiles kernels from source, through NVRTC")
_THROUGH_A_CHILD = ("child-compiler", "The program runs a compiler for its kernels")


def compiled_in_run(proof: Proof) -> Iterator[DoctorFinding]:
    """Yield a finding for each way in which the run compiled code, and first for what is not by design."""
    for heading in (_FROM_PTX, _FROM_PTX_BY_DESIGN, _THROUGH_NVRTC, _THROUGH_A_CHILD):
        if units := tuple(unit for unit in proof.compiled if _heading_of(unit) == heading):
            kind, title = heading
            evidence = _describe_units(units, proof.seconds)
            yield DoctorFinding(kind=kind, title=title, evidence=evidence, remedy="", units=units)


def _heading_of(unit: CompiledUnit) -> tuple[str, str]:
    if unit.compiler == "driver":
        return _FROM_PTX_BY_DESIGN if unit.why is WhyCompiled.BY_DESIGN else _FROM_PTX
    return _THROUGH_NVRTC if unit.compiler == "nvrtc" else _THROUGH_A_CHILD


def _describe_units(units: Sequence[CompiledUnit], run_seconds: float) -> tuple[str, ...]:
    amount = counted(len(units), "unit")
    if cache_bytes := sum(unit.bytes for unit in units):
        amount += f" ({size_text(cache_bytes)})"
    if targets := listed(unit.target for unit in units if unit.target):
        amount += f" from {targets}"
    kernels = listed([short_name(kernel) for unit in units for kernel in unit.kernels], 4)
    return f"{amount}, in a run of {run_seconds:.1f} s", f"kernels: {kernels or 'none seen'}"


def forced_jit(cache: CacheSettings) -> Iterator[DoctorFinding]:
    """Yield a finding if an environment variable makes the driver ignore cubins."""
    if cache.jit_forced:
        yield DoctorFinding(
            kind="forced-jit",
            title="JIT is forced",
            evidence=("CUDA_FORCE_PTX_JIT (or CUDA_FORCE_JIT) is set, so the driver ignores every cubin",),
            remedy="unset that variable",
        )


def broken_cache(cache: CacheSettings, needed_bytes: int) -> Iterator[DoctorFinding]:
    """Yield a finding if the JIT cache cannot keep what is compiled. `needed_bytes` is 0 if not known."""
    evidence = []
    remedies = []
    if cache.disabled:
        evidence.append("CUDA_CACHE_DISABLE is set")
        remedies.append("unset CUDA_CACHE_DISABLE")
    if cache.relative_with_missing_parents:
        tilde = " (no shell expanded the ~)" if cache.path.startswith("~") else ""
        evidence.append(
            f"CUDA_CACHE_PATH={cache.path} is relative{tilde}, and its parent folder does not exist"
        )
        remedies.append("set CUDA_CACHE_PATH to an absolute path")
    elif cache.why_unwritable:
        evidence.append(f"the cache is at {cache.path}, but {cache.why_unwritable}")
        remedies.append("set CUDA_CACHE_PATH to a writable folder")
    if cache.max_bytes is not None and cache.max_bytes < (needed_bytes or _SMALL_CACHE_BYTES):
        need = f"this run needs {size_text(needed_bytes)}" if needed_bytes else "one unit can need several MB"
        evidence.append(f"CUDA_CACHE_MAXSIZE is too small: {cache.max_bytes:,} bytes, and {need}")
        remedies.append("unset CUDA_CACHE_MAXSIZE")
    if evidence:
        yield DoctorFinding(
            kind="cache",
            title="The JIT cache cannot work, so whatever is compiled is compiled on every run",
            evidence=tuple(evidence),
            remedy="; ".join(remedies),
        )
