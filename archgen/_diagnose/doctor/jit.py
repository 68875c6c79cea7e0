"""Findings about JIT: code that needs it, and a cache that makes every run pay for it."""

from collections.abc import Iterator

from archgen._base.phrases import counted, listed, size_text
from archgen._model.code import Outcome
from archgen._model.evidence import CacheSettings, Finding, Run
from archgen._model.ptx import short_name
from archgen._model.report import Check, Problem

_SMALL_CACHE = 32 << 20  # with no run to measure: less than a few heavy units need
_MOST_FILES = 5


def stale_files(check: Check) -> Iterator[Finding]:
    for outcome, kind, title in (
        (Outcome.FAILS, "no-image", "No code that this GPU can load"),
        (Outcome.JIT, "no-cubin", "No cubin for this GPU: the driver compiles PTX at start-up"),
    ):
        by_file: dict[str, list[Problem]] = {}
        for report in check.report.gpus:
            for problem in report.problems:
                if problem.outcome is outcome:
                    by_file.setdefault(f"{problem.file}, on {report.gpu}", []).append(problem)
        evidence = [f"{where}: {_what_they_have(problems)}" for where, problems in by_file.items()]
        remedies = (problem.remedy for problems in by_file.values() for problem in problems)
        if evidence[_MOST_FILES:]:
            evidence[_MOST_FILES:] = [f"and {len(evidence) - _MOST_FILES:,} more"]
        if evidence:
            yield Finding(kind, title, tuple(evidence), listed(remedies))


def _what_they_have(problems: list[Problem]) -> str:
    targets = listed((" ".join(problem.targets) for problem in problems), 2)
    return f"{counted(len(problems), 'unit')} with {targets}; {problems[0].reason}"


def compiled_in_run(run: Run) -> Iterator[Finding]:
    for compiler, kind, title, remedy in (
        (
            "driver",
            "jit",
            "The driver compiles PTX whenever its cache is cold",
            "rebuild with `archgen flags --local`; `archgen doctor PATH` names the files",
        ),
        (
            "nvrtc",
            "nvrtc",
            "The program compiles kernels from source, through NVRTC",
            "no build flag changes that; keep the JIT cache, and the program's own, between runs",
        ),
    ):
        if found := [each for each in run.compilations if each.compiler == compiler]:
            size, targets = (
                size_text(sum(each.bytes for each in found)),
                listed(each.target for each in found),
            )
            kernels = listed((short_name(kernel) for each in found for kernel in each.kernels), 4)
            evidence = (
                f"{counted(len(found), 'unit')} ({size}) from {targets}, in a run of {run.seconds:.1f} s"
            )
            yield Finding(kind, title, (evidence, f"kernels: {kernels or 'none'}"), remedy)


def forced(cache: CacheSettings) -> Iterator[Finding]:
    if cache.jit_forced:
        evidence = "CUDA_FORCE_PTX_JIT (or CUDA_FORCE_JIT) is set, so every cubin is passed over"
        yield Finding("forced-jit", "JIT is forced", (evidence,), "unset it")


def useless_cache(cache: CacheSettings, run: Run | None) -> Iterator[Finding]:
    faults = list(_cache_faults(cache, sum(each.bytes for each in run.compilations) if run else 0))
    if faults:
        title = "The JIT cache cannot work, so whatever is compiled is compiled on every run"
        yield Finding(
            "cache", title, tuple(fact for fact, _ in faults), "; ".join(remedy for _, remedy in faults)
        )


def _cache_faults(cache: CacheSettings, needed: int) -> Iterator[tuple[str, str]]:
    if cache.disabled:
        yield "CUDA_CACHE_DISABLE is set", "unset CUDA_CACHE_DISABLE"
    if cache.relative_with_missing_parents:
        tilde = " (no shell expanded the ~)" if cache.path.startswith("~") else ""
        fact = f"CUDA_CACHE_PATH={cache.path} is relative{tilde}, and its parent folder does not exist"
        yield fact, "set CUDA_CACHE_PATH to an absolute path"
    elif cache.unwritable:
        yield (
            f"the cache is at {cache.path}, but {cache.unwritable}",
            "set CUDA_CACHE_PATH to a writable folder",
        )
    if cache.max_bytes is not None and cache.max_bytes < (needed or _SMALL_CACHE):
        need = f"this run needs {size_text(needed)}" if needed else "one unit can need several MB"
        yield (
            f"CUDA_CACHE_MAXSIZE is too small: {cache.max_bytes:,} bytes, and {need}",
            "unset CUDA_CACHE_MAXSIZE",
        )
