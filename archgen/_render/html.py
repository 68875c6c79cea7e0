"""`archgen check --html`: one page that needs nothing else."""

from collections import Counter

from archgen._base.phrases import printable, size_text
from archgen._model.code import Target, badness, worst
from archgen._model.report import Check
from archgen._render.blocks import blocks, gpu_labels
from archgen._render.check_text import summary
from archgen._render.templates import shipped

_SHOWN_AT_FIRST = 25  # rows or findings; the rest are folded away


def report_page(check: Check, fleet_source: str) -> str:
    stored, loaded = Counter[Target](), Counter[Target]()
    for file in check.files:
        for target, size in file.targets.items():
            stored[target] += size.bytes
            loaded[target] += size.loaded_bytes
    longest = max(stored.values(), default=0) or 1
    bars = [
        {
            "target": target,
            "size": size_text(stored[target]),
            "used": bool(loaded[target]),
            "loaded_width": f"{100 * loaded[target] / longest:.1f}%",
            "idle_width": f"{100 * (stored[target] - loaded[target]) / longest:.1f}%",
        }
        for target in sorted(stored)
    ]
    worst_first = sorted(check.files, key=lambda file: -badness(worst(filter(None, file.outcomes.values()))))
    page = shipped(
        "report.html",
        check=check,
        fleet=fleet_source,
        gpus=[(report.gpu, report, summary(report)) for report in check.report.gpus],
        files=worst_first,
        findings=blocks(check.findings, gpu_labels(report.gpu for report in check.report.gpus)),
        bars=bars,
        total=size_text(stored.total()),
        idle=size_text(stored.total() - loaded.total()),
        shown=_SHOWN_AT_FIRST,
    )
    return printable(page)
