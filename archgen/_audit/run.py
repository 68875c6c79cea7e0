"""An audit from start to end: fetch what was named, survey it, and judge each row."""

from collections.abc import Iterator, Sequence

from archgen._audit.container import with_compat
from archgen._audit.gather import Request, Scope, scopes
from archgen._audit.notes import Notes
from archgen._audit.rows import Judge
from archgen._audit.survey import Survey, survey
from archgen._base.phrases import listed
from archgen._binary.archives.walk import Unread
from archgen._binary.units.workers import Workers
from archgen._catalog.drivers import compat_obstacle, driver_doubts
from archgen._check import unchecked_floors
from archgen._check.accepted import Accepted
from archgen._check.accepted.entries import package_key, requirement_key
from archgen._model.audit import Audit, GpuAudit, Package
from archgen._model.code import Cause
from archgen._model.fleet import Fleet, Gpu, distinct
from archgen._model.location import Location


def audit(request: Request, fleet: Fleet, accepted: Accepted, effort: Workers) -> Audit:
    fleet = fleet._replace(gpus=distinct(fleet.gpus))
    judge, warnings = Judge(fleet.policy, accepted, Notes()), list[str]()
    rows: dict[Gpu, GpuAudit] = {}
    surveys = [
        (scope, survey(scope.paths, fleet._replace(gpus=scope.gpus), judge.notes, effort))
        for scope in scopes(request, fleet.gpus, judge.notes)
    ]
    for scope, found in surveys:
        scope.unfetched.extend(_lost_cuda(found, [each for _, each in surveys if each is not found]))
        _note_plain(request, found, judge.notes)
        rows |= {row.gpu: row for row in _rows(scope, found, fleet, judge, warnings, effort)}
    for entry in accepted.used():
        judge.notes.add("Findings about these were accepted, and count as ok", entry.package or entry.subject)
    gpus = tuple(rows[gpu] for gpu in fleet.gpus)
    doubts = driver_doubts(gpu for gpu in fleet.gpus if compat_obstacle(gpu))
    said = (*fleet.warnings, *doubts, *warnings, *accepted.stale(), *unchecked_floors(fleet.gpus))
    return Audit(all(gpus), gpus, tuple(judge.notes.texts()), tuple(dict.fromkeys(said)))


def _lost_cuda(found: Survey, for_other_cpus: list[Survey]) -> Iterator[tuple[Package, Unread]]:
    """On PyPI, the Arm wheels of many PyTorch releases are built for the CPU alone."""
    elsewhere = {owner.package.name for each in for_other_cpus for owner in each.packages}
    reason = "has CUDA code in its wheel for another CPU, and none in the one for these hosts"
    why = Unread(reason, Cause.NO_DEVICE_CODE, "take its CUDA build from the project's own index")
    return ((each, why) for each in found.without_cuda if each.name in elsewhere)


def _note_plain(request: Request, found: Survey, notes: Notes) -> None:
    named = set(map(requirement_key, request.targets))
    for package in (each for each in found.without_cuda if package_key(each.name) in named):
        notes.add("These were named, and have no CUDA code of their own", str(package))


def _rows(
    scope: Scope, found: Survey, fleet: Fleet, judge: Judge, warnings: list[str], effort: Workers
) -> Sequence[GpuAudit]:
    inside: dict[Gpu, dict[Location | None, Gpu]] = {gpu: {} for gpu in scope.gpus}
    for image in found.images:
        own = [file for file in found.files if file.compat and found.shelf.image_of(file.location) == image]
        for gpu in scope.gpus:
            if (raised := with_compat(gpu, own)) != gpu:
                inside[gpu][image] = raised
                judge.notes.add(
                    f"The image's forward-compatibility driver raises these to CUDA {raised.cuda_compat}",
                    f"{gpu.name} on driver {gpu.driver}",
                )
    # A compat driver may lie in any layer, so it is known only once all files have been judged without it.
    if raised_rows := [row for some in inside.values() for row in some.values()]:
        found = survey(scope.paths, fleet._replace(gpus=(*scope.gpus, *raised_rows)), judge.notes, effort)
    warnings += found.warnings
    unfetched = list(scope.unfetched)
    if not found.packages and not unfetched:
        remedy = "check that this is the right environment, and that it has the CUDA builds of its packages"
        unfetched.append(
            (
                Package(listed(scope.names, 3)),
                Unread("has no CUDA code that archgen can find", Cause.NO_DEVICE_CODE, remedy),
            )
        )
    return [judge.row(gpu, inside[gpu], found, unfetched) for gpu in scope.gpus]
