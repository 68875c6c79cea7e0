"""`--accept-current`: the entries that today's findings need."""

from collections.abc import Iterable, Sequence

from archgen._catalog.libraries import lasting_name
from archgen._check.accepted.entries import (
    CAUSED_BY_THE_DRIVER,
    UNSTATED_DRIVER,
    AcceptedEntry,
    catalogue_name,
)
from archgen._check.accepted.patterns import pattern_for
from archgen._model.answer import Answer
from archgen._model.code import Cause
from archgen._model.facts import Package
from archgen._model.findings import Finding
from archgen._model.fleet import Gpu
from archgen._model.results import AuditResult, CheckResult, PackageCause


def entries_for_check(result: CheckResult) -> list[AcceptedEntry]:
    """Unit by unit, so that another source file with the same fault is not let through."""
    alike: dict[tuple[AcceptedEntry, Gpu], list[Finding]] = {}
    for finding in result.findings:
        if not finding.passes(result.policy):
            entry = AcceptedEntry(files=(_file(finding),), code=finding.cause.value, outcome=finding.outcome)
            alike.setdefault((entry, finding.gpu), []).append(finding)
    return _merged(
        (entry._replace(units=_units(findings)), findings) for (entry, _), findings in alike.items()
    )


def entries_for_audit(result: AuditResult) -> list[AcceptedEntry]:
    """By package and library: the units of other people's code change with every release."""
    entries: list[tuple[AcceptedEntry, Sequence[Finding]]] = []
    for row in result.rows:
        for package in row.packages:
            failing = [cause for cause in package.causes if cause.answer is not Answer.YES]
            entries += ((_entry_for(package.package, cause), cause.findings) for cause in failing)
    return _merged(entries)


def _file(finding: Finding) -> str:
    return pattern_for(lasting_name(str(finding.location).rstrip("/")))


def _units(findings: Sequence[Finding]) -> tuple[str, ...]:
    """Nothing, if one of the findings is about the file as a whole."""
    if not all(finding.units for finding in findings):
        return ()
    return tuple(sorted({pattern_for(unit.identity) for finding in findings for unit in finding.units}))


def _entry_for(package: Package, cause: PackageCause) -> AcceptedEntry:
    entry = AcceptedEntry(package=pattern_for(package.name), code=cause.cause.value, outcome=cause.outcome)
    if cause.whole:
        return entry
    return entry._replace(files=tuple(sorted(set(map(_file, cause.findings)))), extent="part")


def _merged(entries: Iterable[tuple[AcceptedEntry, Sequence[Finding]]]) -> list[AcceptedEntry]:
    """One entry for all the GPUs of which the same is said, on the same drivers.

    Each entry comes with the findings that it is for, which are all on one row.
    """
    drivers_by_gpu: dict[tuple[AcceptedEntry, str, bool], set[str]] = {}
    for entry, findings in entries:
        gpu = findings[0].gpu
        names_driver = any(map(_is_caused_by_the_driver, findings))
        drivers = drivers_by_gpu.setdefault((entry, catalogue_name(gpu), names_driver), set())
        if names_driver:
            drivers.add(str(gpu.driver or UNSTATED_DRIVER))

    gpus: dict[AcceptedEntry, set[str]] = {}
    for (entry, name, _), drivers in drivers_by_gpu.items():
        gpus.setdefault(entry._replace(drivers=tuple(sorted(drivers))), set()).add(name)
    return sorted(entry._replace(gpus=tuple(sorted(names))) for entry, names in gpus.items())


def _is_caused_by_the_driver(finding: Finding) -> bool:
    if finding.cause is Cause.COMPILER_LACKS_GPU:
        return finding.needs is not None  # the compiler has the GPU's target, and the driver rejects its code
    return finding.cause in CAUSED_BY_THE_DRIVER
