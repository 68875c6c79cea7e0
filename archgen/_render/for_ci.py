"""`--junit` and `--markdown`: the same results for a CI system's test view and for its job summary."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from archgen._base.phrases import one_line
from archgen._model.code import Outcome

_MOST_ROWS = 100  # GitHub drops a job summary above 1 MiB


class Case(NamedTuple):
    """One file or package on one GPU."""

    subject: str
    gpu: str
    outcome: Outcome
    passes: bool
    explanation: tuple[str, ...] = ()


class Results(NamedTuple):
    title: str
    ok: bool
    cases: Sequence[Case]
    paragraphs: Sequence[tuple[str, Sequence[str]]]  # a heading and its points


def junit_text(results: Results) -> str:
    root = ElementTree.Element("testsuites", name=results.title)
    by_gpu: dict[str, list[Case]] = {}
    for case in results.cases:
        by_gpu.setdefault(one_line(case.gpu), []).append(case)
    for gpu, cases in by_gpu.items():
        kinds = [
            None if case.passes else "error" if case.outcome is Outcome.UNKNOWN else "failure"
            for case in cases
        ]
        counts = {"tests": len(cases), "failures": kinds.count("failure"), "errors": kinds.count("error")}
        suite = ElementTree.SubElement(
            root, "testsuite", {"name": gpu} | {key: str(n) for key, n in counts.items()}
        )
        for case, kind in zip(cases, kinds, strict=True):
            element = ElementTree.SubElement(suite, "testcase", classname=gpu, name=one_line(case.subject))
            if kind:
                lines = list(map(one_line, case.explanation))
                detail = ElementTree.SubElement(
                    element, kind, type=case.outcome.value, message="".join(lines[:1])
                )
                detail.text = "\n".join(lines)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def markdown_text(results: Results) -> str:
    gpus = list(dict.fromkeys(case.gpu for case in results.cases))
    grid: dict[str, dict[str, str]] = {}
    for case in sorted(results.cases, key=lambda case: case.passes):
        grid.setdefault(case.subject, {})[case.gpu] = (
            f"{case.outcome}" if case.passes else f"**{case.outcome}**"
        )
    lines = [
        f"## {results.title}: {'passes on every GPU' if results.ok else 'does not pass'}",
        "",
        f"| | {' | '.join(map(_escaped, gpus))} |",
        "|---" * (len(gpus) + 1) + "|",
        *(
            f"| {_escaped(subject)} | {' | '.join(cells.get(gpu, '-') for gpu in gpus)} |"
            for subject, cells in list(grid.items())[:_MOST_ROWS]
        ),
    ]
    for heading, points in results.paragraphs[:_MOST_ROWS]:
        lines += ["", f"### {_escaped(heading)}", "", *(f"- {_escaped(point)}" for point in points)]
    if max(len(grid), len(results.paragraphs)) > _MOST_ROWS:
        lines += ["", f"Only the first {_MOST_ROWS} rows and findings are shown; `--json` has them all."]
    return "\n".join(lines) + "\n"


def _escaped(text: str) -> str:
    """All but archgen's own commands, which stay code."""
    special = r"(`archgen [a-z -]+`)|[\\`*_[\]<>|&~#$@]"
    return re.sub(special, lambda found: found[1] or f"\\{found[0]}", one_line(text))
