"""An audit from start to end: fetch what was named, read it, and judge each row."""

from collections.abc import Iterable, Iterator, Sequence

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from archgen._audit.environments import with_import_folders
from archgen._audit.gather import Request, scopes
from archgen._audit.notes import Notes
from archgen._audit.rows import Auditor, Unaudited
from archgen._base.phrases import listed
from archgen._binary.facts import Detail
from archgen._binary.survey import Survey, read_survey, uses_cuda, walk_with_listings
from archgen._binary.units.workers import Workers
from archgen._catalog.drivers import compat_obstacle, driver_warnings
from archgen._check.accepted import Accepted
from archgen._check.check import dangling_links, unchecked_floors
from archgen._model.code import Cause
from archgen._model.facts import Package, Unread
from archgen._model.findings import NotRead
from archgen._model.fleet import Fleet, Gpu, distinct
from archgen._model.results import AuditedRow, AuditResult
from archgen._model.steps import Advice
from archgen._rule.hosts import runs_on

DETAIL = Detail(strings=True)


def audit(request: Request, fleet: Fleet, accepted: Accepted, workers: Workers) -> AuditResult:
    fleet = fleet._replace(gpus=distinct(fleet.gpus))
    notes = Notes()
    all_scopes = list(scopes(request, fleet.gpus, notes))
    surveys = [
        read_survey(walk_with_listings(with_import_folders(scope.paths)), DETAIL, workers)
        for scope in all_scopes
    ]
    with_cuda_anywhere = {name for survey in surveys for name in _names_with_cuda(survey)}

    rows: dict[Gpu, AuditedRow] = {}
    for scope, survey in zip(all_scopes, surveys, strict=True):
        plain = _packages_without_cuda(survey)
        _note_named_without_cuda(request.targets, plain, notes)
        unaudited = [*scope.unfetched, *_lost_cuda(plain, with_cuda_anywhere)]
        auditor = Auditor(survey, fleet.policy, accepted, notes, downloads=scope.downloads)
        rows |= {gpu: _row(auditor, gpu, scope.names, unaudited) for gpu in scope.gpus}
    unfetched = [NotRead(str(package), why.fact) for scope in all_scopes for package, why in scope.unfetched]
    return _result([rows[gpu] for gpu in fleet.gpus], fleet, surveys, accepted, notes, unfetched)


def audit_for_an_edit(survey: Survey, fleet: Fleet, accepted: Accepted) -> AuditResult:
    """An edit cannot change a file's CPU, so rows with other hosts get a note in place of a failure."""
    notes = Notes()
    cpus = {file.cpu for file in survey.files if uses_cuda(file)}
    own_rows = [gpu for gpu in fleet.gpus if any(runs_on(cpu, gpu) for cpu in cpus)]
    if own_rows and (other_rows := [gpu for gpu in fleet.gpus if gpu not in own_rows]):
        names = listed(gpu.name for gpu in other_rows)
        notes.say(f"This is built for {listed(filter(None, cpus))}, so it is not for {names}.")
    auditor = Auditor(survey, fleet.policy, accepted, notes, other_cpus_fail=not own_rows)
    rows = [_row(auditor, gpu, list(survey.files_under), []) for gpu in own_rows or fleet.gpus]
    return _result(rows, fleet, [survey], accepted, notes, [])


def _row(auditor: Auditor, gpu: Gpu, names: Sequence[str], unaudited: Sequence[Unaudited]) -> AuditedRow:
    if not unaudited and not auditor.cuda_packages(gpu):
        why = Unread(
            "has no CUDA code that archgen can find", Cause.NO_DEVICE_CODE, (Advice.CHECK_THE_ENVIRONMENT,)
        )
        unaudited = [Unaudited(Package(listed(names, 3)), why)]
    return auditor.row(gpu, unaudited)


def _result(
    rows: Sequence[AuditedRow],
    fleet: Fleet,
    surveys: Sequence[Survey],
    accepted: Accepted,
    notes: Notes,
    unfetched: Sequence[NotRead],
) -> AuditResult:
    for entry in accepted.used():
        notes.add("Findings about these were accepted, and count as ok", entry.package or entry.subject)
    warnings = [*fleet.warnings, *driver_warnings(gpu for gpu in fleet.gpus if compat_obstacle(gpu))]
    not_read = list(unfetched)
    for survey in surveys:
        warnings += dangling_links(survey)
        not_read += survey.not_read()
    warnings += (*accepted.stale(), *unchecked_floors(fleet.gpus))
    return AuditResult(
        rows=tuple(rows),
        notes=tuple(notes.texts()),
        warnings=tuple(dict.fromkeys(warnings)),
        not_read=tuple(dict.fromkeys(not_read)),
    )


def _names_with_cuda(survey: Survey) -> set[str]:
    return {survey.owners[file.location].package.name for file in survey.files if uses_cuda(file)}


def _packages_without_cuda(survey: Survey) -> list[Package]:
    with_cuda = _names_with_cuda(survey)
    return [package for package in survey.python_packages if package.name not in with_cuda]


def _lost_cuda(without_cuda: Iterable[Package], with_cuda_anywhere: set[str]) -> Iterator[Unaudited]:
    """On PyPI, the Arm wheels of many PyTorch releases are built for the CPU alone."""
    fact = "has CUDA code in its wheel for another CPU, and none in the one for these hosts"
    why = Unread(fact, Cause.NO_DEVICE_CODE, (Advice.USE_THE_PROJECTS_INDEX,))
    return (Unaudited(package, why) for package in without_cuda if package.name in with_cuda_anywhere)


def _note_named_without_cuda(targets: Iterable[str], without_cuda: Iterable[Package], notes: Notes) -> None:
    named = set()
    for target in targets:
        try:
            named.add(canonicalize_name(Requirement(target).name))
        except InvalidRequirement:
            continue  # a path or an image
    for package in without_cuda:
        if package.name in named:
            notes.add("These packages were named, and have no CUDA code of their own", str(package))
