"""`archgen audit`: a grid of packages by GPU rows, then one paragraph for each root cause."""

import textwrap
from typing import NamedTuple

from archgen._base.phrases import counted, listed, one_line, shortened
from archgen._model.audit import Audit, GpuAudit, Package, PackageReport
from archgen._model.code import Outcome, badness, worst
from archgen._model.fleet import Gpu
from archgen._render.blocks import gpu_labels
from archgen._render.table import table

_MOST_PACKAGES = 12  # but any that does not pass for a reason of its own is shown
_MOST_CAUSES = 12
_WIDEST_PARAGRAPH = 110


class Cell(NamedTuple):
    outcome: Outcome
    ok: bool
    text: str


class RootCause(NamedTuple):
    code: str
    outcome: Outcome
    sentence: str
    rows: str
    remedies: tuple[str, ...]


def audit_text(audit: Audit, width: int) -> str:
    rows = (
        (
            each.gpu,
            hosts_of(each.gpu) or "-",
            each.driver or "-",
            each.least_driver or "-",
            verdict(each.packages).text,
        )
        for each in audit.gpus
    )
    cells = grid(audit)
    shown = list(cells)[:_MOST_PACKAGES] if len(cells) > _MOST_PACKAGES + 1 else list(cells)
    lines = [(package, *(cell.text if cell else "-" for cell in cells[package])) for package in shown]
    if rest := [each for package, each in cells.items() if package not in shown]:
        columns = (
            max(filter(None, column), key=lambda cell: badness(cell.outcome), default=None)
            for column in zip(*rest, strict=True)
        )
        lines.append(
            (Package(f"{len(rest)} more, at worst"), *(cell.text if cell else "-" for cell in columns))
        )
    causes, wrap = root_causes(audit), min(width, _WIDEST_PARAGRAPH)
    parts = [
        table(("GPU", "hosts", "driver", "least driver", "verdict"), rows, width),
        table(("package", *column_names(audit)), lines, width),
        *(_paragraph(cause, wrap) for cause in causes[:_MOST_CAUSES]),
        f"{counted(len(causes) - _MOST_CAUSES, 'more cause')}; --json and --html list them all."
        * (len(causes) > _MOST_CAUSES),
        "\n".join(_wrapped(note, "note: ", wrap) for note in audit.notes),
    ]
    return "\n\n".join(filter(None, parts))


def hosts_of(gpu: Gpu) -> str:
    return shortened(",".join(gpu.hosts), 40)


def column_names(audit: Audit) -> list[str]:
    names = [each.name for each in audit.gpus]
    brief = [
        f"{each.name} on {each.driver.partition('.')[0]}"
        if each.driver and names.count(each.name) > 1
        else each.name
        for each in audit.gpus
    ]
    return (
        brief if len(set(brief)) == len(brief) else list(gpu_labels(each.gpu for each in audit.gpus).values())
    )


def verdict(reports: tuple[PackageReport, ...] | list[PackageReport]) -> Cell:
    outcome, ok = worst(each.outcome for each in reports), all(each.ok for each in reports)
    whole = any(each.whole for each in reports if each.outcome is outcome)
    texts = {
        Outcome.FAILS: "fails" if whole else "fails in part",
        Outcome.JIT: "jit" if whole else "jit in part",
        Outcome.UNKNOWN: "unknown",
    }
    return Cell(outcome, ok, texts.get(outcome, "ok") + " (allowed)" * (ok and outcome is Outcome.JIT))


def grid(audit: Audit) -> dict[Package, list[Cell | None]]:
    """What does not pass comes first."""
    reports: dict[Package, list[list[PackageReport]]] = {}
    for index, gpu in enumerate(audit.gpus):
        for each in gpu.packages:
            reports.setdefault(each.package, [[] for _ in audit.gpus])[index].append(each)
    cells = {package: [verdict(some) if some else None for some in row] for package, row in reports.items()}
    return dict(sorted(cells.items(), key=lambda item: all(cell.ok for cell in item[1] if cell)))


def root_causes(audit: Audit) -> list[RootCause]:
    """The worst first. Packages and rows of which the same can be said share a paragraph."""
    own: dict[tuple[str, str, Package], list[tuple[GpuAudit, PackageReport]]] = {}
    for gpu in audit.gpus:
        for each in (each for each in gpu.packages if each.code):
            own.setdefault((each.code, each.reason, each.package), []).append((gpu, each))
    alike: dict[object, list[tuple[GpuAudit, PackageReport]]] = {}
    for (code, reason, _), some in own.items():
        alike.setdefault((code, reason, *(gpu.gpu for gpu, _ in some)), []).extend(some)
    ordered = sorted(alike.values(), key=lambda some: (-badness(some[0][1].outcome), not some[0][1].whole))
    return [_root_cause(some) for some in ordered]


def _root_cause(found: list[tuple[GpuAudit, PackageReport]]) -> RootCause:
    first = found[0][1]
    others = list(dict.fromkeys(each.package for _, each in found))[1:]
    also = (
        f" The same goes for {listed(others) if len(others) < 3 else counted(len(others), 'other package')}."
        * bool(others)
    )
    rest = " The rest of it loads." * (
        first.outcome is Outcome.FAILS
        and not first.whole
        and all(_has_only_this(gpu, each) for gpu, each in found)
    )
    remedies: dict[str, dict[Gpu, None]] = {}
    for gpu, each in found:
        remedies.setdefault(each.remedy, {})[gpu.gpu] = None
    rows = listed((_row_name(gpu.gpu) for gpu, _ in found), 8)
    by_row = sum(map(len, remedies.values())) == len({gpu.gpu for gpu, _ in found})

    def subjects(remedy: str) -> str:
        names = listed((each.name for _, each in found if each.remedy == remedy), 4)
        return f"{names} on " * (not by_row) + listed(map(_row_name, remedies[remedy]))

    fixes = (f"for {subjects(text)}: " * (len(remedies) > 1) + text for text in remedies)
    return RootCause(
        first.code,
        first.outcome,
        one_line(f"{first.package} {first.reason}.{also}{rest}"),
        one_line(rows),
        tuple(map(one_line, fixes)),
    )


def _has_only_this(gpu: GpuAudit, report: PackageReport) -> bool:
    return all(each is report or each.package != report.package for each in gpu.packages)


def _row_name(gpu: Gpu) -> str:
    facts = ", ".join(filter(None, (hosts_of(gpu), gpu.driver and f"driver {gpu.driver}")))
    return f"{gpu.name} ({facts})" if facts else gpu.name


def _paragraph(cause: RootCause, width: int) -> str:
    lines = [_wrapped(f"{cause.sentence} [{cause.code}]", "", width), _wrapped(cause.rows, "  on:  ", width)]
    return "\n".join([*lines, *(_wrapped(remedy, "  fix: ", width) for remedy in cause.remedies)])


def _wrapped(text: str, label: str, width: int) -> str:
    indent = " " * len(label)
    return textwrap.fill(
        one_line(text),
        width,
        initial_indent=label,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
