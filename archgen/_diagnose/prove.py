"""Did this run compile anything? Judged on evidence alone, never by the rule."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from archgen._base.phrases import counted, size_text
from archgen._model.evidence import Compilation, Proof, Run
from archgen._model.ptx import short_name

NO_KERNEL = "(no kernel)"


def prove(run: Run, ignore: Sequence[str] = ()) -> Proof:
    ignored = tuple(each for each in run.compilations if _is_ignored(each, ignore))
    compiled = tuple(each for each in run.compilations if not _is_ignored(each, ignore))
    return Proof(*_verdict(run, compiled), run.exit_code, run.seconds, compiled, ignored)


def _is_ignored(compilation: Compilation, globs: Sequence[str]) -> bool:
    """Every kernel of it: one excused kernel must not hide its neighbours."""
    return all(
        any(fnmatchcase(name, glob) for glob in globs for name in (kernel, short_name(kernel)))
        for kernel in compilation.kernels or (NO_KERNEL,)
    )


def _verdict(run: Run, compiled: tuple[Compilation, ...]) -> tuple[str, str, str]:
    if run.exit_code:
        how = f"was ended by signal {-run.exit_code}" if run.exit_code < 0 else f"exited with {run.exit_code}"
        return "failed", f"the command {how}", "see its output above"
    if compiled:
        amount = (
            f"{counted(len(compiled), 'unit')} ({size_text(sum(each.bytes for each in compiled))} of cache)"
        )
        if all(each.compiler == "nvrtc" for each in compiled):
            hint = "no build flag changes that; if it is by design, excuse the kernels with --ignore"
            return "compiled", f"the program compiled {amount} from source, through NVRTC", hint
        hint = "rebuild with `archgen flags --local`; `archgen check --local PATH` names the files"
        return "compiled", f"this run compiled {amount}", hint
    if doubt := _doubt(run):
        return "unknown", *doubt
    nothing = "nothing else" if run.compilations else "nothing"
    return "clean", f"the GPU was used, and {nothing} was compiled", ""


def _doubt(run: Run) -> tuple[str, str] | None:
    if not run.had_context:
        reason = (
            "CUDA started, but no GPU context was seen"
            if run.used_our_cache
            else "the command never used a GPU"
        )
        return (
            reason,
            "check CUDA_VISIBLE_DEVICES, and that it does not fall back on the CPU or run in a container",
        )
    if not run.used_our_cache:
        return (
            "the command moved or disabled the JIT cache, where the evidence is",
            "let it inherit CUDA_CACHE_*",
        )
    if run.left_running:
        return "a process outlived the command", "make the command wait for its children"
    if run.loaded_compiler and not run.compilations:
        reason = (
            "the driver loaded its compiler but cached nothing, as it does when it links -rdc code at load"
        )
        return reason, "`archgen check --local PATH` tells whether a device link lacks this GPU's target"
    return None
