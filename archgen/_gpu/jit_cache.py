"""The driver's JIT cache: what a private one holds after a run, and whether the user's own can work."""

import hashlib
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from archgen._model import ptx
from archgen._model.evidence import CacheSettings, CompiledUnit, PtxKey, WhyCompiled
from archgen._model.versions import Capability

# An entry's key follows a short header. The driver's keys are PTX text; NVRTC's are LLVM bitcode.
_BITCODE_KEY = re.compile(rb"HOST\d\d(?:sm|compute)_\w{2,5}?BC\xc0\xde")
_PTX_KEY = re.compile(rb"HOST\d\dsm_(?P<major>\d{1,2})(?P<minor>\d)[af]?(?P<text>[^\0]*)")
_PTX_MODULE = re.compile(rb"\.version[ \t]+\d+\.\d+\s[^\0]*\}")
# A cubin has a section named .text.KERNEL for each of its kernels.
_TEXT_SECTION = re.compile(rb"\0\.text\.([\w$]+)(?=\0)")


def compiled_units_in(folder: Path) -> tuple[CompiledUnit, ...]:
    """The units that the JIT cache in this folder holds, the largest first."""
    paths = [path for path in folder.rglob("*") if path.is_file() and path.name != "index"]
    driver_units = []
    # For one unit, NVRTC leaves an entry for each of its stages. Those name the same kernels, and are merged.
    stages_by_kernels: dict[tuple[str, ...], list[CompiledUnit]] = {}
    kernels_by_digest: dict[str, tuple[str, ...]] = {}  # of the PTX that NVRTC wrote
    for path in paths:
        data = path.read_bytes()
        entry = _parse_entry(data)
        if entry.compiler == "driver":
            driver_units.append(entry)
            continue
        stages_by_kernels.setdefault(entry.kernels, []).append(entry)
        if digest := ptx_digest(data):
            kernels_by_digest[digest] = entry.kernels

    # The driver leaves another entry if it is handed NVRTC's PTX. Only the very same text shows that.
    units = []
    for entry in driver_units:
        if entry.ptx and entry.ptx.digest in kernels_by_digest:
            stages_by_kernels[kernels_by_digest[entry.ptx.digest]].append(entry)
        else:
            units.append(entry)
    units += map(_merged, stages_by_kernels.values())
    return tuple(sorted(units, key=lambda unit: (-unit.bytes, unit.kernels, unit.target)))


def ptx_digest(data: bytes) -> str:
    """A digest of the first PTX module in `data`, from `.version` to its last brace; "" if there is none."""
    module = _PTX_MODULE.search(data)
    return hashlib.sha256(module[0]).hexdigest() if module else ""


def _merged(stages: list[CompiledUnit]) -> CompiledUnit:
    return CompiledUnit(
        compiler="nvrtc",
        target=max(stage.target for stage in stages),  # a stage that names no target has ""
        kernels=stages[0].kernels,
        bytes=sum(stage.bytes for stage in stages),
        ptx=next((stage.ptx for stage in stages if stage.ptx), None),
        why=WhyCompiled.BY_DESIGN,
    )


def _parse_entry(data: bytes) -> CompiledUnit:
    kernels = ptx.kernels_of(data) or [name.decode() for name in _TEXT_SECTION.findall(data)]
    is_nvrtcs = _BITCODE_KEY.search(data, 0, 256) is not None
    return CompiledUnit(
        compiler="nvrtc" if is_nvrtcs else "driver",
        target=str(ptx.target_of(data) or ""),
        kernels=tuple(sorted(set(kernels))),
        bytes=len(data),
        ptx=None if is_nvrtcs else _ptx_key(data),
    )


def _ptx_key(entry: bytes) -> PtxKey | None:
    key = _PTX_KEY.search(entry)
    if key is None or not (digest := ptx_digest(key["text"])):
        return None
    capability = Capability(int(key["major"]), int(key["minor"]))
    return PtxKey(digest=digest, size=len(key["text"]), compiled_for=capability)


def cache_settings(environment: Mapping[str, str]) -> CacheSettings:
    """How the JIT cache is set up for a process with these environment variables."""

    def number(name: str) -> int | None:
        """The variable's leading digits, which is how C reads a number: `4G` is 4."""
        digits = re.match(r"\s*[0-9]{1,20}", environment.get(name, ""))
        return int(digits[0]) if digits else None

    default_path = os.path.join(environment.get("HOME", "/"), ".nv", "ComputeCache")
    path = environment.get("CUDA_CACHE_PATH") or default_path
    parent = os.path.dirname(path.rstrip("/")) or "."
    return CacheSettings(
        path=path,
        disabled=bool(number("CUDA_CACHE_DISABLE")),
        relative_with_missing_parents=not os.path.isabs(path) and not os.path.isdir(parent),
        why_unwritable=_why_unwritable(os.path.abspath(path)),
        max_bytes=number("CUDA_CACHE_MAXSIZE"),
        jit_forced=bool(number("CUDA_FORCE_PTX_JIT") or number("CUDA_FORCE_JIT")),
    )


def _why_unwritable(path: str) -> str:
    """Why a cache cannot be written at this path, or "" if it can. Nothing is written to find out."""
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    if not os.path.isdir(path):
        return f"{path} is not a folder"
    if not os.access(path, os.W_OK | os.X_OK):
        return f"{path} is not writable"
    if not shutil.disk_usage(path).free:
        return f"{path} has no free space"
    return ""
