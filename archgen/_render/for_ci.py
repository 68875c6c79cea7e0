"""`--junit` and `--markdown`: the same results for a CI system's test view and for its job summary."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from archgen._base.phrases import one_line
from archgen._model.answer import Answer
from archgen._model.code import Outcome, worst
from archgen._model.facts import Package
from archgen._model.findings import Finding
from archgen._model.fleet import Gpu
from archgen._model.results import AuditResult, CheckResult
from archgen._render.audit_reasons import reason_text
from archgen._render.audit_text import grid, root_causes, row_names
from archgen._render.blocks import Block, blocks, gpu_labels
from archgen._render.remedies import remedy_text

_MOST_ROWS = 100  # GitHub drops a job summary above 1 MiB
_OWN_COMMAND_OR_MARKUP = re.compile(r"(`archgen [a-z -]+`)|[\\`*_[\]<>|&~#$@]")


class Case(NamedTuple):
    """One file or package on one GPU."""

    subject: str
    gpu: str
    outcome: Outcome
    passes: bool
    explanation: Sequence[str] = ()


class CiReport(NamedTuple):
    title: str
    ok: bool
    cases: Sequence[Case]
    paragraphs: Sequence[tuple[str, Sequence[str]]]  # a heading and its points


def check_for_ci(result: CheckResult) -> CiReport:
    labels = gpu_labels(row.gpu for row in result.rows)
    failing: dict[tuple[str, Gpu], list[Finding]] = {}
    for finding in result.findings:
        if not finding.passes(result.policy):
            failing.setdefault((str(finding.location), finding.gpu), []).append(finding)
    outcomes = {
        (file.path, gpu): outcome
        for file in result.files
        for gpu, outcome in file.outcomes.items()
        if outcome
    }
    for key, findings in failing.items():
        outcomes[key] = worst(finding.outcome for finding in findings)

    cases = []
    for (path, gpu), outcome in outcomes.items():
        its_blocks = blocks(failing.get((path, gpu), ()), labels)
        lines = [line for block in its_blocks for line in (block.headline, *_points(block))]
        cases.append(
            Case(subject=path, gpu=labels[gpu], outcome=outcome, passes=not lines, explanation=lines)
        )
    paragraphs = [(block.headline, _points(block)) for block in blocks(result.findings, labels)]
    return CiReport("archgen check", result.answer is Answer.YES, cases, paragraphs)


def audit_for_ci(result: AuditResult) -> CiReport:
    explanations: dict[tuple[Package, Gpu], list[str]] = {}
    for row in result.rows:
        for audited in row.packages:
            lines = explanations.setdefault((audited.package, row.gpu), [])
            for cause in audited.causes:
                if cause.answer is not Answer.YES:
                    lines.append(f"{audited.package} {reason_text(cause)} [{cause.cause}]")
                    lines.append(f"fix: {remedy_text(cause.remedy, row.gpu, 'audit')}")
    names = row_names(result)
    cases = []
    for package, cells in grid(result).items():
        for gpu, cell in zip(names, cells, strict=True):
            if cell:
                cases.append(
                    Case(str(package), names[gpu], cell.outcome, cell.ok, explanations[package, gpu])
                )

    paragraphs: list[tuple[str, Sequence[str]]] = []
    for root in root_causes(result, "audit"):
        fixes = [f"fix: {remedy}" for remedy in root.remedies]
        paragraphs.append((f"{root.sentence} [{root.code}]", [f"on: {root.rows}", *fixes]))
    if result.notes:
        paragraphs.append(("Notes", result.notes))
    return CiReport("archgen audit", result.answer is Answer.YES, cases, paragraphs)


def junit_text(report: CiReport) -> str:
    root = ElementTree.Element("testsuites", name=report.title)
    cases_by_gpu: dict[str, list[Case]] = {}
    for case in report.cases:
        cases_by_gpu.setdefault(one_line(case.gpu), []).append(case)
    for gpu, cases in cases_by_gpu.items():
        tags = [_junit_tag(case) for case in cases]
        counts = {
            "tests": str(len(cases)),
            "failures": str(tags.count("failure")),
            "errors": str(tags.count("error")),
        }
        suite = ElementTree.SubElement(root, "testsuite", {"name": gpu, **counts})
        for case, tag in zip(cases, tags, strict=True):
            element = ElementTree.SubElement(suite, "testcase", classname=gpu, name=one_line(case.subject))
            if tag:
                lines = list(map(one_line, case.explanation))
                detail = ElementTree.SubElement(
                    element, tag, type=case.outcome.value, message="".join(lines[:1])
                )
                detail.text = "\n".join(lines)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def markdown_text(report: CiReport) -> str:
    gpus = list(dict.fromkeys(case.gpu for case in report.cases))
    cells_by_subject: dict[str, dict[str, str]] = {}
    for case in sorted(report.cases, key=lambda case: case.passes):
        text = f"{case.outcome}" if case.passes else f"**{case.outcome}**"
        cells_by_subject.setdefault(case.subject, {})[case.gpu] = text
    lines = [
        f"## {report.title}: {'passes on every GPU' if report.ok else 'does not pass'}",
        "",
        f"| | {' | '.join(map(_escaped, gpus))} |",
        "|---" * (len(gpus) + 1) + "|",
    ]
    for subject, cells in list(cells_by_subject.items())[:_MOST_ROWS]:
        lines.append(f"| {_escaped(subject)} | {' | '.join(cells.get(gpu, '-') for gpu in gpus)} |")
    for heading, points in report.paragraphs[:_MOST_ROWS]:
        lines += ["", f"### {_escaped(heading)}", "", *(f"- {_escaped(point)}" for point in points)]
    if max(len(cells_by_subject), len(report.paragraphs)) > _MOST_ROWS:
        lines += ["", f"Only the first {_MOST_ROWS} rows and findings are shown; `--json` has them all."]
    return "\n".join(lines) + "\n"


def _points(block: Block) -> list[str]:
    return [f"{label}: {text}" for label, text in block.details]


def _junit_tag(case: Case) -> str | None:
    if case.passes:
        return None
    return "error" if case.outcome is Outcome.UNKNOWN else "failure"


def _escaped(text: str) -> str:
    """All but archgen's own commands, which stay code."""
    return _OWN_COMMAND_OR_MARKUP.sub(lambda match: match[1] or f"\\{match[0]}", one_line(text))
