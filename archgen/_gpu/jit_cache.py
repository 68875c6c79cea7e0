"""The driver's JIT cache: what a private one holds after a run, and whether the user's own can work."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from archgen._model import ptx
from archgen._model.evidence import CacheSettings, CompiledUnit

# An entry's key follows a short header. The driver's keys are PTX text; NVRTC's are LLVM bitcode.
_BITCODE_KEY = re.compile(rb"HOST\d\d(?:sm|compute)_\w{2,5}?BC\xc0\xde")
# A cubin has a section named .text.KERNEL for each of its kernels.
_TEXT_SECTION = re.compile(rb"\0\.text\.([\w$]+)(?=\0)")


def compiled_units_in(folder: Path) -> tuple[CompiledUnit, ...]:
    """The units that the JIT cache in this folder holds, the largest first."""
    paths = [path for path in folder.rglob("*") if path.is_file() and path.name != "index"]
    entries = [_parse_entry(path.read_bytes()) for path in paths]
    # For one unit, NVRTC leaves an entry for each of its stages, and the driver leaves another if it is
    # handed the PTX. Those entries name the same kernels, and are merged.
    nvrtc_kernels = {entry.kernels for entry in entries if entry.compiler == "nvrtc"}
    stages_by_kernels: dict[tuple[str, ...], list[CompiledUnit]] = {}
    units = []
    for entry in entries:
        if entry.compiler == "nvrtc" or (entry.kernels and entry.kernels in nvrtc_kernels):
            stages_by_kernels.setdefault(entry.kernels, []).append(entry)
        else:
            units.append(entry)
    for kernels, stages in stages_by_kernels.items():
        target = max(stage.target for stage in stages)  # a stage that names no target has ""
        size = sum(stage.bytes for stage in stages)
        units.append(CompiledUnit(compiler="nvrtc", target=target, kernels=kernels, bytes=size))
    return tuple(sorted(units, key=lambda unit: (-unit.bytes, unit)))


def _parse_entry(data: bytes) -> CompiledUnit:
    kernels = ptx.kernels_of(data) or [name.decode() for name in _TEXT_SECTION.findall(data)]
    return CompiledUnit(
        compiler="nvrtc" if _BITCODE_KEY.search(data, 0, 256) else "driver",
        target=str(ptx.target_of(data) or ""),
        kernels=tuple(sorted(set(kernels))),
        bytes=len(data),
    )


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
