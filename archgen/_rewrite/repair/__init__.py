"""The same software, with cubins for the GPUs that would have to compile it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import NamedTuple

from archgen._base.errors import CannotTellError
from archgen._base.phrases import counted, listed, one_line
from archgen._binary.formats.source import DamageError, Zeros
from archgen._binary.units.unit import Unit
from archgen._binary.units.workers import Progress, Workers, core_count
from archgen._catalog.drivers import cubin_floor, driver_is_known
from archgen._check import check
from archgen._model.code import CURED_BY_COMPILING
from archgen._model.findings import FOR_REPAIR
from archgen._model.location import Location
from archgen._model.report import Repair
from archgen._plan.ptxas import find_ptxas
from archgen._rewrite.editor.edit import Addition, Change, Edit, LeftAloneError
from archgen._rewrite.editor.session import Job
from archgen._rewrite.prune import pruning_edit
from archgen._rewrite.repair.choice import Choice, Compilation, Linking, Obstacle, choose, needs_of
from archgen._rewrite.repair.compiling import CubinCompiler, options_of

_Made = dict[Compilation | Linking, Addition | str]  # or why it could not be


class Settings(NamedTuple):
    ptxas: Sequence[str] = ()
    jobs: int | None = None
    prune: bool = False
    dry_run: bool = False


def repair(job: Job, settings: Settings, effort: Workers) -> Repair:
    if not job.saw_code:
        reason = job.notes[0] if job.notes else "no device code was found"
        place, hint = listed(job.destination.outputs), "see `archgen inspect`; nothing was written"
        raise CannotTellError(f"nothing to repair: {reason}", place=place, hint=hint)
    needs = {location: some for location, each in job.candidates.items() if (some := needs_of(each))}
    compilers = find_ptxas(settings.ptxas) if needs or settings.ptxas else []
    choices = {
        location: choose(job.candidates[location], some, compilers) for location, some in needs.items()
    }
    compilations = [each for choice in choices.values() for each in choice.compilations]

    workshop = CubinCompiler()
    made: _Made = {each: Addition(each.cubin, Zeros(0)) for each in compilations}
    if not settings.dry_run:
        made = _make_all(workshop, list(choices.values()), settings.jobs or core_count(), effort.progress)
    edits: dict[Location, Edit] = {location: _edit(choice, made) for location, choice in choices.items()}
    if settings.prune:
        edits = {at: pruning_edit(job, each, edits.get(at)) for at, each in job.candidates.items()}
    cautions = list(_cautions(compilations))  # while the originals are still there to be read
    files = job.carry_out(edits, None, dry_run=settings.dry_run)

    outputs = job.destination.outputs
    paths = list(outputs if settings.dry_run else outputs.values())
    result = check(
        paths, job.fleet, leniency=FOR_REPAIR, for_repair=True, effort=effort._replace(progress=None)
    )
    if settings.dry_run:
        blocked = {(at, each.gpu) for at, choice in choices.items() for each in choice.obstacles}
        left = tuple(
            each
            for each in result.findings
            if each.code not in CURED_BY_COMPILING
            or each.location not in choices
            or (each.location, each.gpu) in blocked
        )
    else:
        left = result.findings
    return Repair(
        tuple(files),
        result,
        tuple(each for each in left if not each.passes(job.fleet.policy)),
        tuple(
            line
            for location, choice in choices.items()
            for line in _obstacle_lines(location, choice.obstacles)
        ),
        (*job.notes, *cautions),
        {
            f"CUDA {ptxas.toolkit.release} ({ptxas.path})": n
            for ptxas, n in Counter(each.ptxas for each in compilations).items()
        },
        workshop.cached,
    )


def _make_all(workshop: CubinCompiler, choices: list[Choice], jobs: int, progress: Progress | None) -> _Made:
    def attempt(order: Compilation | Linking) -> Addition | str:
        try:
            if isinstance(order, Compilation):
                return workshop.compile(order)
            parts = [part for each in order.compiled if isinstance(part := made[each], Addition)]
            return workshop.link(order, parts) if len(parts) == len(order.compiled) else "a part is missing"
        except (LeftAloneError, DamageError) as error:
            return error.fact

    made: _Made = {}
    sizes = {
        each: each.unit.entry_of(each.ptx).payload.image_size
        for choice in choices
        for each in choice.compilations
    }
    done, total = 0, sum(sizes.values())
    with ThreadPoolExecutor(jobs) as pool:
        try:
            # The largest first, or one of them would run alone at the end.
            futures = {
                pool.submit(attempt, each): each for each in sorted(sizes, key=lambda each: -sizes[each])
            }
            for future in as_completed(futures):
                made[futures[future]] = future.result()
                done += sizes[futures[future]]
                if progress:
                    progress(done, total)
            linkings = [each for choice in choices for each in choice.linkings]
            made.update(zip(linkings, list(pool.map(attempt, linkings)), strict=True))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            workshop.stop()
    return made


def _edit(choice: Choice, made: _Made) -> Edit:
    """Where no link could be made, relocatable cubins go into their own units, and the driver links them."""
    edit: dict[Unit, Change] = {}

    def change(unit: Unit, more: Change) -> None:
        old = edit.get(unit, Change())
        edit[unit] = Change(old.drop | more.drop, old.add + more.add, old.cures | more.cures)

    linked: set[Compilation] = set()
    for linking in choice.linkings:
        if isinstance(cubin := made.get(linking), Addition):
            empty_twin = frozenset(
                image for image in linking.link.images if image.target == cubin.image.target
            )
            change(linking.link, Change(empty_twin, (cubin,), linking.compiled[0].gpus))
            linked.update(linking.compiled)
    for each in choice.compilations:
        if isinstance(cubin := made[each], str):
            choice.obstacles.extend(Obstacle(each.unit, gpu, cubin) for gpu in each.gpus)
        else:
            change(each.unit, Change(add=(cubin,) * (each not in linked), cures=each.gpus))
    return edit


def _obstacle_lines(location: Location, obstacles: list[Obstacle]) -> Iterator[str]:
    units: dict[str, set[Unit]] = {}
    for each in obstacles:
        units.setdefault(each.reason, set()).add(each.unit)
    return (
        one_line(f"{location}: {counted(len(some), 'unit')} not repaired, as {why}")
        for why, some in units.items()
    )


def _cautions(compilations: list[Compilation]) -> Iterator[str]:
    if unknown := [option for each in compilations for option in options_of(each).unknown]:
        yield one_line(f"ptxas options that archgen does not know were left out: {listed(unknown)}")
    for each in compilations:
        release = each.ptxas.toolkit.release
        unsure = [gpu for gpu in each.gpus if not driver_is_known(gpu)]
        if unsure and each.ptx.cuda and each.ptx.cuda.major < release.major:
            yield (
                f"cubins from CUDA {release} need {cubin_floor(release)}, unlike the original;"
                f" if {listed(sorted(unsure, key=str))} may have an older one, give --driver"
            )
