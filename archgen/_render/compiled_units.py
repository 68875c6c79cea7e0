"""Words for the units that a run compiled: where they came from, and what to do about them."""

from collections.abc import Iterable

from archgen._base.phrases import one_line
from archgen._diagnose.prove import COMPILER_NAMES
from archgen._model.evidence import CompiledUnit, WhyCompiled
from archgen._model.steps import Advice
from archgen._render.remedies import remedy_text

_KEEP_THE_CACHE = "keep the JIT cache (CUDA_CACHE_PATH) between runs"


def by_origin(units: Iterable[CompiledUnit]) -> dict[str, list[CompiledUnit]]:
    """The units under the text of their origin. Those that are not by design come first."""
    groups: dict[str, list[CompiledUnit]] = {}
    for unit in sorted(units, key=lambda unit: unit.why in (WhyCompiled.BY_DESIGN, WhyCompiled.PROBE)):
        groups.setdefault(origin_text(unit), []).append(unit)
    return groups


def origin_text(unit: CompiledUnit) -> str:
    """The unit's file and package, and why it was compiled."""
    if not unit.file:
        return reason_text(unit)
    package = f" ({unit.package})" if unit.package else ""
    return one_line(f"{unit.file}{package}: {reason_text(unit)}")


def reason_text(unit: CompiledUnit) -> str:
    if unit.compiler != "driver":
        return f"by design, as the program calls {COMPILER_NAMES[unit.compiler]} at run time"
    if unit.why is WhyCompiled.UNTRACED:
        return "not traced, as no program or library that the run loaded holds this code"
    return f"by design, as {unit.evidence}" if unit.why is WhyCompiled.BY_DESIGN else unit.evidence


def is_ptx_text(unit: CompiledUnit) -> bool:
    """Whether the unit lacks a cubin that no build can add."""
    if unit.remedy is None:
        return False
    _, steps = unit.remedy
    return Advice.KEEP_THE_JIT_CACHE in steps


def unit_remedy(unit: CompiledUnit) -> str:
    """Empty for a probe, which needs none."""
    if is_ptx_text(unit):  # that step's usual words name a fleet's policy, and a run has none
        return f"the program keeps its PTX as text, so no build flag adds a cubin: {_KEEP_THE_CACHE}"
    if unit.remedy:
        gpu, steps = unit.remedy
        return remedy_text(steps, gpu, "doctor")
    if unit.why is WhyCompiled.UNTRACED:
        return (
            "if the program reads this PTX from a file, give it a cubin or a fat binary for this GPU;"
            f" if it generates the PTX, {_KEEP_THE_CACHE}"
        )
    if unit.why is WhyCompiled.UNEXPLAINED:
        return "unset CUDA_FORCE_PTX_JIT if it is set; `archgen check --local` judges the file"
    if unit.why is WhyCompiled.PROBE:
        return ""
    if unit.compiler == "driver":
        return f"no build flag changes that; {_KEEP_THE_CACHE}"
    if unit.compiler == "nvrtc":
        return "no build flag changes that; keep the JIT cache, and the program's own, between runs"
    return "no build flag changes that; keep the program's own cache between runs"
