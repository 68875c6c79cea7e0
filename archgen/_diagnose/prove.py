"""Decide whether a run compiled anything. Only the run's evidence counts; the rule is never asked."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from archgen._base.phrases import counted, size_text
from archgen._model.evidence import CompiledUnit, Proof, ProofVerdict, Run
from archgen._model.ptx import short_name

NO_KERNEL = "(no kernel)"  # the name under which a unit without kernels is shown, and can be ignored


def prove(run: Run, ignore: Sequence[str] = ()) -> Proof:
    """Judge a run. `ignore` holds globs for the kernels that it is allowed to compile."""
    ignored = tuple(unit for unit in run.compiled_units if _is_ignored(unit, ignore))
    compiled = tuple(unit for unit in run.compiled_units if not _is_ignored(unit, ignore))
    if run.exit_code:
        verdict = ProofVerdict.FAILED
        reason, remedy = _explain_failure(run.exit_code)
    elif compiled:
        verdict = ProofVerdict.COMPILED
        reason, remedy = _explain_compiled(compiled)
    elif doubt := _explain_doubt(run):
        verdict = ProofVerdict.UNKNOWN
        reason, remedy = doubt
    else:
        verdict = ProofVerdict.CLEAN
        nothing = "nothing else" if ignored else "nothing"
        reason = f"the GPU was used, and {nothing} was compiled"
        remedy = ""
    return Proof(
        verdict=verdict,
        reason=reason,
        remedy=remedy,
        exit_code=run.exit_code,
        seconds=run.seconds,
        compiled=compiled,
        ignored=ignored,
    )


def _is_ignored(unit: CompiledUnit, globs: Sequence[str]) -> bool:
    """Whether the globs match every kernel of the unit. One ignored kernel must not hide the others."""
    kernels = unit.kernels or (NO_KERNEL,)
    return all(_matches(kernel, globs) for kernel in kernels)


def _matches(kernel: str, globs: Sequence[str]) -> bool:
    return any(fnmatchcase(kernel, glob) or fnmatchcase(short_name(kernel), glob) for glob in globs)


def _explain_failure(exit_code: int) -> tuple[str, str]:
    """The reason and the remedy for a command that failed."""
    how = f"was ended by signal {-exit_code}" if exit_code < 0 else f"exited with {exit_code}"
    return f"the command {how}", "see its output above"


def _explain_compiled(units: Sequence[CompiledUnit]) -> tuple[str, str]:
    """The reason and the remedy for a run that compiled these units."""
    size = size_text(sum(unit.bytes for unit in units))
    amount = f"{counted(len(units), 'unit')} ({size} of cache)"
    if all(unit.compiler == "nvrtc" for unit in units):
        return (
            f"the program compiled {amount} from source, through NVRTC",
            "no build flag changes that; if it is by design, excuse the kernels with --ignore",
        )
    return (
        f"this run compiled {amount}",
        "rebuild with `archgen flags --local`; `archgen check --local PATH` names the files",
    )


def _explain_doubt(run: Run) -> tuple[str, str] | None:
    """The reason and the remedy if an empty cache proves nothing about this run, or else None."""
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
    if run.loaded_compiler and not run.compiled_units:
        return (
            "the driver loaded its compiler but cached nothing, as it does when it links -rdc code at load",
            "`archgen check --local PATH` tells whether a device link lacks this GPU's target",
        )
    return None
