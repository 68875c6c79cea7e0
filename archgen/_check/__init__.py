"""Does every unit of these files load without JIT on every GPU of the fleet?"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from archgen._base.errors import ArchgenError
from archgen._base.phrases import listed
from archgen._binary.archives.walk import Unread, Walk
from archgen._binary.units.reader import Binary
from archgen._binary.units.workers import Workers, examine_all, with_binary
from archgen._catalog.drivers import driver_doubts, driver_is_known
from archgen._check.accepted import Accepted
from archgen._check.ignore import Ignore
from archgen._check.judge import Judgement, Question, judge_member
from archgen._check.reports import Row, gpu_report, row_of
from archgen._model.code import Cause, Outcome
from archgen._model.findings import STRICT, Finding, Leniency
from archgen._model.fleet import Fleet, Gpu, distinct
from archgen._model.location import Location
from archgen._model.report import Check, FileReport, Report


def check(
    paths: Sequence[str],
    fleet: Fleet,
    *,
    leniency: Leniency = STRICT,
    ignore: Sequence[str] = (),
    as_planned: bool = False,
    for_repair: bool = False,
    accepted: Accepted | None = None,
    effort: Workers | None = None,
) -> Check:
    fleet = fleet._replace(gpus=distinct(fleet.gpus))
    if not paths or not fleet.gpus:
        raise ArchgenError("there is nothing to check", hint="give at least one path and one GPU")
    globs = Ignore(ignore)
    walk = Walk(paths, globs.skips)
    question = Question(fleet, leniency, tuple(ignore), as_planned, for_repair)
    files = examine_all(walk, partial(judge_member, question), effort or Workers())
    ignored = (*globs.skipped, *(name for file in files for name in file.ignored))
    used = globs.used.union(*(file.used_globs for file in files))
    warnings = [
        *walk.warnings(),
        *(f"--ignore '{glob}' matched nothing" for glob in ignore if glob not in used),
    ]
    barren = [] if for_repair else list(_without_device_code(walk, files, ignored))
    return concluded(question, files, accepted or Accepted(), barren, warnings, ignored)


def concluded(
    question: Question,
    files: Sequence[Judgement],
    accepted: Accepted,
    barren: Sequence[tuple[str, Unread]] = (),
    warnings: Iterable[str] = (),
    ignored: tuple[str, ...] = (),
) -> Check:
    """`barren` has the paths that gave nothing to judge."""

    def row(gpu: Gpu) -> Row:
        more = (
            Finding(why.cause, Outcome.UNKNOWN, Location.of(path), gpu, why.fact, why.remedy)
            for path, why in barren
        )
        return row_of(gpu, files, question.leniency, accepted, more)

    fleet = question.fleet
    rows = [row(gpu) for gpu in fleet.gpus]
    reports = tuple(gpu_report(each, fleet.policy) for each in rows)
    said = (
        *fleet.warnings,
        *driver_doubts(fleet.gpus),
        *(warning for file in files for warning in file.warnings),
        *(warning for each in rows for warning in each.warnings),
        *warnings,
        *accepted.stale(),
        *unchecked_floors(fleet.gpus),
    )
    shown = (
        FileReport(
            str(file.location),
            file.units,
            {each.gpu: each.by_file.get(file.location) for each in rows},
            file.sizes,
        )
        for file in files
    )
    return Check(
        Report(all(reports), reports, said, ignored),
        tuple(finding for each in rows for finding in each.findings),
        tuple(file for file in shown if any(file.outcomes.values())),
        fleet.policy,
        tuple(finding for each in rows for finding in each.accepted),
    )


def unchecked_floors(gpus: Iterable[Gpu]) -> Iterator[str]:
    if unchecked := [gpu for gpu in gpus if not driver_is_known(gpu)]:
        yield f"no driver is known for {listed(unchecked)}, so driver floors were not checked"


def _without_device_code(
    walk: Walk, files: list[Judgement], ignored: tuple[str, ...]
) -> Iterator[tuple[str, Unread]]:
    """A path was named because it should hold device code, so finding none there is not a pass."""
    telling = (
        file for file in files if file.has_code or any(each.findings for each in file.verdicts.values())
    )
    fruitful = {file.location.file for file in telling}
    if ignored and not fruitful:
        reason = "nothing was judged: no device code is left after --ignore"
        yield listed(walk.files_under), Unread(reason, Cause.NO_DEVICE_CODE, "narrow the globs")
        return
    remedy = "check that it was built with CUDA; or pass over it with --ignore"
    for path in walk.paths_without(fruitful):
        # With nothing ignored: to ignore a wheel's tests does not excuse its lack of kernels.
        if path not in ignored and not (
            ignored and any(with_binary(_has_code, None, each) for each in Walk([path]))
        ):
            yield path, Unread("no device code was found", Cause.NO_DEVICE_CODE, remedy)


def _has_code(binary: Binary) -> bool:
    return any(not unit.is_empty() for unit in binary.units)
