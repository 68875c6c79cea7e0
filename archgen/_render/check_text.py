"""`archgen check`, for people: a line per GPU, then what to do."""

from itertools import accumulate

from archgen._base.phrases import counted, listed, one_line
from archgen._model.code import OFF_PLAN, Outcome
from archgen._model.report import Check, GpuReport
from archgen._render.blocks import Block, blocks, gpu_labels

_SCREENFUL = 45  # lines of findings
_PASSES = {
    Outcome.EXACT: "loads without JIT",
    Outcome.COMPATIBLE: "loads without JIT, from code for a lower minor version",
    Outcome.PARTIAL: "loads without JIT, apart from what is excused or accepted",
}


def check_text(check: Check) -> str:
    # Laid out by hand: importing rich would take as long as checking a small library.
    labels = gpu_labels(report.gpu for report in check.report.gpus)
    width = max(map(len, labels.values()))
    lines = (
        f"{labels[each.gpu]:<{width}}  {each.outcome.value:<10}  {summary(each)}"
        for each in check.report.gpus
    )
    found = blocks(check.findings, labels)
    texts = list(map(block_text, found))
    shown = sum(total <= _SCREENFUL for total in accumulate(text.count("\n") + 2 for text in texts))
    parts = ["\n".join(lines), *texts[:shown]]
    if rest := found[shown:]:
        files = one_line(listed((block.file for block in rest), 3))
        parts.append(f"{counted(len(rest), 'more finding')}, in {files}. --json lists them all.")
    if check.accepted:
        names = (unit.name for each in check.accepted for unit in each.units)
        parts.append(
            one_line(
                f"Accepted: {listed([*names, *(each.location for each in check.accepted if not each.units)])}"
            )
        )
    if check.report.ignored:
        parts.append(one_line(f"Ignored: {listed(check.report.ignored, 10)}"))
    return "\n\n".join(parts)


def summary(report: GpuReport) -> str:
    if report.outcome in _PASSES:
        off_plan = {(each.file, each.unit) for each in report.problems if each.code in OFF_PLAN}
        return (
            f"loads without JIT, but {counted(len(off_plan), 'unit')} not as planned"
            if off_plan
            else _PASSES[report.outcome]
        )
    worst = [problem for problem in report.problems if problem.outcome is report.outcome]
    if report.outcome is Outcome.UNKNOWN:
        return one_line(f"could not tell: {worst[0].reason if worst else 'no device code is for its hosts'}")
    in_units = [problem for problem in worst if problem.unit]
    if not in_units:
        return one_line(worst[0].reason)
    where = f"{counted(len(in_units), 'unit')} in {counted(len({each.file for each in in_units}), 'file')}"
    if report.outcome is Outcome.FAILS:
        return f"{where} cannot be loaded"
    return f"{where} would be compiled at start-up" + (", which `jit: allow` accepts" if report.ok else "")


def block_text(block: Block) -> str:
    lines, last = [block.headline], ""
    for label, text in block.details:
        lines.append(f"  {'' if label == last else label + ':':<9}{text}")
        last = label
    return "\n".join(lines)
