"""Decide whether a run compiled anything. Only the run's evidence counts; the rule is never asked."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from archgen._base.phrases import counted, listed, size_text
from archgen._model.evidence import CompiledUnit, Proof, ProofVerdict, Run, WhyCompiled
from archgen._model.ptx import short_name

COMPILER_NAMES = {"driver": "the driver", "nvrtc": "NVRTC", "ptxas": "ptxas", "nvcc": "nvcc"}

_CHECK_THE_LINK = "`archgen check --local PATH` tells whether a device link lacks this GPU's target"


def prove(run: Run, ignore: Sequence[str] = (), *, lenient: bool = False) -> Proof:
    """Judge a run. It may compile the kernels that `ignore` matches and, if `lenient`, what is by design."""
    ignored = []
    excused = []
    compiled = []
    for unit in run.compiled_units:
        if _is_ignored(unit, ignore):
            ignored.append(unit)
        elif unit.why is WhyCompiled.PROBE or (lenient and unit.why is WhyCompiled.BY_DESIGN):
            excused.append(unit)
        else:
            compiled.append(unit)

    remedy = ""
    if run.exit_code:
        verdict = ProofVerdict.FAILED
        reason, remedy = _explain_failure(run.exit_code)
    elif compiled:
        verdict = ProofVerdict.COMPILED
        reason = _explain_compiled(compiled)
    elif doubt := _explain_doubt(run, lenient=lenient):
        verdict = ProofVerdict.UNKNOWN
        reason, remedy = doubt
    else:
        verdict = ProofVerdict.CLEAN
        reason = _explain_clean(excused, has_ignored=bool(ignored))
    return Proof(
        verdict=verdict,
        reason=reason,
        remedy=remedy,
        exit_code=run.exit_code,
        seconds=run.seconds,
        compiled=tuple(compiled),
        ignored=tuple(ignored),
        excused=tuple(excused),
    )


def name_without_kernels(unit: CompiledUnit) -> str:
    """The name under which a unit with no known kernel is shown, and can be ignored."""
    was_read = unit.bytes or unit.target
    return "(no kernel)" if was_read else "(not seen)"


def _is_ignored(unit: CompiledUnit, globs: Sequence[str]) -> bool:
    """Whether the globs match every kernel of the unit. One ignored kernel must not hide the others."""
    kernels = unit.kernels or (name_without_kernels(unit),)
    return all(_matches(kernel, globs) for kernel in kernels)


def _matches(kernel: str, globs: Sequence[str]) -> bool:
    return any(fnmatchcase(kernel, glob) or fnmatchcase(short_name(kernel), glob) for glob in globs)


def _explain_failure(exit_code: int) -> tuple[str, str]:
    """The reason and the remedy for a command that failed."""
    how = f"was ended by signal {-exit_code}" if exit_code < 0 else f"exited with {exit_code}"
    return f"the command {how}", "see its output above"


def _explain_compiled(units: Sequence[CompiledUnit]) -> str:
    reason = f"this run compiled {counted(len(units), 'unit')}"
    if cache_bytes := sum(unit.bytes for unit in units):
        reason += f" ({size_text(cache_bytes)} of cache)"
    by_design = [unit for unit in units if unit.why is WhyCompiled.BY_DESIGN]
    if len(by_design) == len(units):
        return f"{reason} by design, through {listed(COMPILER_NAMES[unit.compiler] for unit in units)}"
    return f"{reason}, {len(by_design):,} of them by design" if by_design else reason


def _explain_clean(excused: Sequence[CompiledUnit], *, has_ignored: bool) -> str:
    if by_design := sum(unit.why is WhyCompiled.BY_DESIGN for unit in excused):
        units = counted(by_design, "unit")
        return f"the GPU was used, and no cubin was missing; the run compiled {units} by design"
    nothing = "nothing else" if excused or has_ignored else "nothing"
    return f"the GPU was used, and {nothing} was compiled"


def _explain_doubt(run: Run, *, lenient: bool) -> tuple[str, str] | None:
    """The reason and the remedy if the evidence may lack something that counts, or else None."""
    if not run.had_context:
        remedy = (
            "check CUDA_VISIBLE_DEVICES, and that the command does not fall back on the CPU"
            " or run in a container"
        )
        if run.used_our_cache:
            return "CUDA started, but no GPU context was seen", remedy
        return "the command never used a GPU", remedy
    if not run.used_our_cache:
        return (
            "the command moved or disabled the JIT cache, where the evidence is",
            "let the command inherit the CUDA_CACHE_* variables",
        )
    if run.left_running:
        return "a process outlived the command", "make the command wait for its children"
    if run.loaded_compiler and not any(unit.compiler == "driver" or unit.ptx for unit in run.compiled_units):
        return (
            "the driver loaded its compiler but cached nothing, as it does when it links -rdc code at load",
            _CHECK_THE_LINK,
        )
    if run.linked_at_load:
        return (
            f"the driver may have linked -rdc code at load, in {listed(run.linked_at_load, 3)}",
            _CHECK_THE_LINK,
        )
    if run.missed_a_ptxas and not lenient:
        return (
            "a ptxas ran, and ended before archgen saw whether it compiled anything",
            "run it again when the machine is less busy; --lenient passes whatever ptxas compiles",
        )
    return None
