"""The account that `archgen build` ends with, for people."""

import signal
from collections.abc import Iterator, Sequence

from archgen._base.phrases import counted, listed
from archgen._model.code import Outcome
from archgen._model.fleet import Gpu
from archgen._model.report import GpuReport
from archgen._render.blocks import gpu_labels
from archgen._steering.account import Account
from archgen._steering.causes import shown
from archgen._steering.journal import CACHED, Record

_MOST_BLOCKS = 8
_NOTHING = """\
Nothing was compiled for a GPU, so there is no verdict. The usual causes:
  - The build is up to date, or the command only configures it. Clean it, or run the step that compiles.
  - A cache answered. Give pip --no-cache-dir, and set CCACHE_RECACHE=1 or SCCACHE_RECACHE=1.
  - A ready-made wheel was downloaded. Give pip --no-binary NAME; some packages need a variable of their own.
To judge what is there already, run `archgen check` on it."""
_NO_KERNELS = "What was compiled holds no kernel and no device data, so there is no verdict."
_PASSES = {
    Outcome.EXACT: "all that was compiled loads without JIT",
    Outcome.COMPATIBLE: "all that was compiled loads without JIT, some from code for a lower minor version",
    Outcome.PARTIAL: "loads without JIT, apart from what was accepted",
}


def build_text(account: Account) -> str:
    parts = [_headline(account), *_at_most(list(_call_blocks(account.calls)), "kinds of call")]
    if account.exit_code:
        parts.append(_failure(account))
    elif not account.compiled and not account.refuted:
        made = any(call.sources and call.state == "done" and call.job != CACHED for call in account.calls)
        parts.append(_NO_KERNELS if made else _NOTHING)
    else:
        parts += [_gpu_lines(account), *_at_most(list(_problem_blocks(account)), "findings")]
        if account.accepted:
            parts.append(f"Accepted: {listed(account.accepted, 10)}")
    return "\n\n".join(parts)


def _headline(account: Account) -> str:
    calls = [call for call in account.calls if call.job != CACHED]
    steered, went_round = sum(call.steered for call in calls), sum(call.went_round for call in calls)
    others = {
        "left alone": len(calls) - steered - went_round,
        "went round the stand-in": went_round,
        "more answered by a cache": len(account.calls) - len(calls),
    }
    rest = "".join(f", {count:,} {what}" for what, count in others.items() if count)
    return f"archgen: {steered:,} of {counted(len(calls), 'nvcc call')} steered{rest}"


def _call_blocks(calls: Sequence[Record]) -> Iterator[str]:
    """One for the calls that were treated alike; those that were not steered come first."""
    alike: dict[tuple[str, tuple[str, ...], tuple[str, ...]], list[str]] = {}
    for call in sorted(calls, key=lambda each: each.steered):
        alike.setdefault((call.obstacle, call.asked, call.given), []).extend(map(shown, call.subjects))
    for (obstacle, asked, given), names in alike.items():
        details = {
            "asked": " ".join(asked) or ("" if obstacle else "no architecture"),
            "given": "" if obstacle else " ".join(given),
            "kept": obstacle,
        }
        yield _block(listed(names, 3), details)


def _block(title: str, details: dict[str, str]) -> str:
    return "\n".join([title, *(f"  {label + ':':<9}{text}" for label, text in details.items() if text)])


def _failure(account: Account) -> str:
    code = account.exit_code
    how = f"exited with {code}" if code > 0 else f"was ended by signal {-code} ({signal.strsignal(-code)})"
    lines = [f"The command {how}, so there is no verdict."]
    failed = [
        call
        for call in account.calls
        if code > 0 and call.state == "failed" and call.sources and set(call.given) - set(call.asked)
    ]
    if failed:
        added = (target for call in failed for target in call.given if target not in call.asked)
        names = listed((shown(name) for call in failed for name in call.subjects), 3)
        lines.append(f"nvcc failed on {names}, for which archgen added {listed(added)}.")
        lines.append("If its errors are about one of those, leave that GPU out with --only, or drop --widen.")
    return "\n".join(lines)


def _gpu_lines(account: Account) -> str:
    labels = gpu_labels(report.gpu for report in account.gpus)
    width = max(map(len, labels.values()))
    return "\n".join(
        f"{labels[each.gpu]:<{width}}  {each.outcome.value:<10}  {_summary(each)}" for each in account.gpus
    )


def _summary(report: GpuReport) -> str:
    if report.outcome in _PASSES:
        return _PASSES[report.outcome]
    worst = {(each.file, each.unit) for each in report.problems if each.outcome is report.outcome}
    sources = counted(len(worst), "source")
    if report.outcome is Outcome.UNKNOWN:
        return f"could not tell for {sources}"
    if report.outcome is Outcome.FAILS:
        return f"{sources} cannot be loaded"
    return f"{sources} would be compiled at start-up" + (", which `jit: allow` accepts" if report.ok else "")


def _problem_blocks(account: Account) -> Iterator[str]:
    """One for the sources that let the same GPUs down in the same way."""
    gpus_of: dict[tuple[str, Outcome, str, str, str], list[Gpu]] = {}
    for report in account.gpus:
        for each in report.problems:
            name = each.file if each.file.endswith(each.unit) else f"{each.unit} in {each.file}"
            gpus_of.setdefault((name, each.outcome, each.code, each.reason, each.remedy), []).append(
                report.gpu
            )
    alike: dict[tuple[str, str, str], list[str]] = {}
    for (name, outcome, code, reason, remedy), gpus in gpus_of.items():
        alike.setdefault((f"{outcome} on {listed(gpus)} [{code}]", reason, remedy), []).append(name)
    for (where, reason, remedy), names in alike.items():
        yield _block(f"{listed(names, 4)}: {where}", {"why": reason, "fix": remedy})


def _at_most(blocks: list[str], what: str) -> list[str]:
    if len(blocks) <= _MOST_BLOCKS + 1:
        return blocks
    return [
        *blocks[:_MOST_BLOCKS],
        f"{len(blocks) - _MOST_BLOCKS:,} more {what}. --report FILE lists them all.",
    ]
