"""From findings to the report that users see. Excusing and accepting are filters on the way."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from archgen._base.phrases import counted, listed, one_line
from archgen._catalog.libraries import lasting_name
from archgen._check.accepted import Accepted
from archgen._check.judge import Judgement
from archgen._check.siblings import verdicts_on
from archgen._model.code import Cause, Outcome, worst
from archgen._model.findings import LENIENT, Finding, Label, Leniency, Sign
from archgen._model.fleet import Gpu, Policy
from archgen._model.location import Location
from archgen._model.report import GpuReport, Problem

_LENIENT_HINT = "; if the library picks among per-architecture units at run time, use --lenient"
_NO_UNIT = Label("", "")


class Row(NamedTuple):
    """All that was found for one GPU."""

    gpu: Gpu
    findings: tuple[Finding, ...]
    by_file: dict[Location, Outcome]
    accepted: tuple[Finding, ...] = ()
    warnings: tuple[str, ...] = ()


def row_of(
    gpu: Gpu, files: Sequence[Judgement], leniency: Leniency, accepted: Accepted, more: Iterable[Finding]
) -> Row:
    findings, waived, warnings = list[Finding](), list[Finding](), list[str]()
    outcomes: dict[Location, set[Outcome]] = {}
    found = [*more, *wrong_cpu(gpu, files)]
    for location, verdict in verdicts_on(gpu, files, leniency).items():
        outcomes[location] = set(verdict.native)
        found += verdict.findings
    for finding in found:
        here = outcomes.setdefault(finding.location, set())
        if leniency.excuses(finding.sign, finding.code, finding.outcome):
            here.add(Outcome.PARTIAL)
            if finding.sign is Sign.NEWER:
                warnings.append(_newer_only(finding))
            continue
        kept, gone = split(finding, accepted)
        findings += map(_with_hint, kept)
        waived += gone
        here.update([each.outcome for each in kept] + [Outcome.PARTIAL] * len(gone))
    by_file = {location: worst(some) for location, some in outcomes.items() if some}
    return Row(gpu, tuple(findings), by_file, tuple(waived), (*warnings, *_left_out(gpu, files)))


def gpu_report(row: Row, policy: Policy) -> GpuReport:
    gpu = row.gpu
    # Each finding, not just the worst: under `jit: allow`, a JIT must not hide an unknown.
    ok = bool(row.by_file) and all(finding.passes(policy) for finding in row.findings)
    problems = tuple(problem for finding in row.findings for problem in problems_of(finding))
    return GpuReport(
        gpu.name,
        gpu.capability,
        gpu.driver and str(gpu.driver),
        worst(row.by_file.values()),
        ok,
        problems,
        gpu,
    )


def problems_of(finding: Finding) -> Iterator[Problem]:
    file, code = str(finding.location), finding.code.value
    for name, identity, kernels in finding.units or (_NO_UNIT,):
        yield Problem(
            file,
            name,
            finding.outcome,
            finding.reason,
            finding.remedy,
            finding.targets,
            kernels,
            code,
            identity,
        )


def wrong_cpu(gpu: Gpu, files: Sequence[Judgement]) -> Iterator[Finding]:
    """A row is judged on its own CPU's files, and fails if all device code is in the others."""
    coded = [file for file in files if file.has_code]
    foreign = [file for file in coded if gpu not in file.verdicts]
    if foreign and not any(file.cpu and gpu in file.verdicts for file in coded):
        for file in foreign:
            reason = f"it is built for {file.cpu}, and this GPU's hosts are {gpu.cpu}"
            remedy = f"also check a build for {gpu.cpu}; or leave such rows out with --cpu {file.cpu}"
            yield Finding(Cause.WRONG_CPU, Outcome.FAILS, file.location, gpu, reason, remedy)


def _left_out(gpu: Gpu, files: Sequence[Judgement]) -> Iterator[str]:
    own = {
        lasting_name(file.location.path)
        for file in files
        if file.has_code and file.cpu and gpu in file.verdicts
    }
    alone = [file for file in files if file.has_code and gpu not in file.verdicts]
    if own and (names := [file.location for file in alone if lasting_name(file.location.path) not in own]):
        yield one_line(f"{gpu} was not judged on {listed(names, 3)}, of which there is no {gpu.cpu} build")


def split(
    finding: Finding, accepted: Accepted, package: str = "", whole: bool = False
) -> tuple[list[Finding], list[Finding]]:
    """What is left of a finding, and what of it is accepted."""
    if not accepted.entries:
        return [finding], []
    parts: dict[bool, list[Label]] = {}
    for label, problem in zip(finding.units or (_NO_UNIT,), problems_of(finding), strict=True):
        parts.setdefault(accepted.covers(finding.gpu, problem, package, whole), []).append(label)
    kept, gone = (
        [finding._replace(units=tuple(parts[key]) if finding.units else ())] if key in parts else []
        for key in (False, True)
    )
    return kept, gone


def _with_hint(finding: Finding) -> Finding:
    hinted = LENIENT.excuses(finding.sign, finding.code, finding.outcome)
    return finding._replace(remedy=finding.remedy + _LENIENT_HINT) if hinted else finding


def _newer_only(finding: Finding) -> str:
    units, names = counted(len(finding.units), "unit"), listed((unit.name for unit in finding.units), 3)
    return one_line(
        f"{finding.location} on {finding.gpu}: {units} built only for newer GPUs would fail if used: {names}"
    )
