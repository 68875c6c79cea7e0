"""The driver's JIT cache: what a private one holds after a run, and whether the user's own can work."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from archgen._model import ptx
from archgen._model.evidence import CacheSettings, Compilation

# An entry's key follows a short header. The driver's keys are PTX text; NVRTC's are LLVM bitcode.
_BITCODE_KEY = re.compile(rb"HOST\d\d(?:sm|compute)_\w{2,5}?BC\xc0\xde")


def compilations_in(folder: Path) -> tuple[Compilation, ...]:
    entries = [
        _entry(path.read_bytes()) for path in folder.rglob("*") if path.is_file() and path.name != "index"
    ]
    # NVRTC leaves an entry for each of its stages, and the driver another if it is handed the PTX.
    from_source: dict[tuple[str, ...], list[Compilation]] = {
        entry.kernels: [] for entry in entries if entry.compiler == "nvrtc"
    }
    found = []
    for entry in entries:
        if entry.compiler == "nvrtc" or (entry.kernels and entry.kernels in from_source):
            from_source[entry.kernels].append(entry)
        else:
            found.append(entry)
    for kernels, stages in from_source.items():
        target = max(stage.target for stage in stages)
        found.append(Compilation("nvrtc", target, kernels, sum(stage.bytes for stage in stages)))
    return tuple(sorted(found, key=lambda entry: (-entry.bytes, entry)))


def _entry(data: bytes) -> Compilation:
    kernels = ptx.kernels_of(data) or [
        name.decode() for name in re.findall(rb"\0\.text\.([\w$]+)(?=\0)", data)
    ]
    compiler = "nvrtc" if _BITCODE_KEY.search(data, 0, 256) else "driver"
    return Compilation(compiler, str(ptx.target_of(data) or ""), tuple(sorted(set(kernels))), len(data))


def cache_settings(environment: Mapping[str, str]) -> CacheSettings:
    def number(name: str) -> int | None:
        """As C reads it: `4G` is 4."""
        digits = re.match(r"\s*[0-9]{1,20}", environment.get(name, ""))
        return int(digits[0]) if digits else None

    path = environment.get("CUDA_CACHE_PATH") or os.path.join(
        environment.get("HOME", "/"), ".nv", "ComputeCache"
    )
    parent = os.path.dirname(path.rstrip("/")) or "."
    return CacheSettings(
        path,
        disabled=bool(number("CUDA_CACHE_DISABLE")),
        relative_with_missing_parents=not os.path.isabs(path) and not os.path.isdir(parent),
        unwritable=_why_unwritable(os.path.abspath(path)),
        max_bytes=number("CUDA_CACHE_MAXSIZE"),
        jit_forced=bool(number("CUDA_FORCE_PTX_JIT") or number("CUDA_FORCE_JIT")),
    )


def _why_unwritable(path: str) -> str:
    """Told without writing anything."""
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    if not os.path.isdir(path):
        return f"{path} is not a folder"
    if not os.access(path, os.W_OK | os.X_OK):
        return f"{path} is not writable"
    return "" if shutil.disk_usage(path).free else f"{path} has no free space"
