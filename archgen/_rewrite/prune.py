"""The same software, without the code that this fleet never loads. Here the Edit is chosen."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator

from archgen._base.errors import CannotTellError
from archgen._base.phrases import listed
from archgen._binary.archives.folders import real_path
from archgen._binary.units.unit import Unit
from archgen._binary.units.workers import Progress
from archgen._catalog.architectures import is_tegra
from archgen._catalog.drivers import driver_is_known
from archgen._catalog.toolkits import releases
from archgen._check.judge import Question, Verdict, judge, outcomes_of
from archgen._check.signs import Signs
from archgen._model.code import NOTHING_FITS, OUTSIDE_SECTIONS, Image, Kind, Outcome, Role, targets_of
from archgen._model.findings import FOR_AUDIT, LENIENT, STRICT, Leniency, Sign
from archgen._model.fleet import Gpu, Policy, fallback_ptx
from archgen._model.report import Pruning
from archgen._rewrite.editor.edit import Change, Edit, LeftAloneError
from archgen._rewrite.editor.session import Candidate, Job
from archgen._rule import load
from archgen._rule.links import loading


def prune(job: Job, progress: Progress | None = None, *, dry_run: bool = False) -> Pruning:
    if not job.candidates:
        reason = job.notes[0] if job.notes else "no device code was found"
        place, hint = listed(job.destination.outputs), "see `archgen inspect`; nothing was written"
        raise CannotTellError(f"nothing to prune: {reason}", place=place, hint=hint)
    unserved = [gpu for each in job.candidates.values() for gpu in _unserved(each)]
    edits = {location: pruning_edit(job, candidate) for location, candidate in job.candidates.items()}
    outputs = job.destination.outputs
    before = _size_on_disk(outputs)
    files = job.carry_out(edits, progress, dry_run=dry_run)
    if dry_run:
        after = before - sum(
            each.bytes_before - each.bytes_after for each in files if not each.location.parts[1:]
        )
    else:
        after = _size_on_disk(outputs.values())
    said = [f"the input does not load natively on {listed(unserved)} as a whole; see `archgen audit`"] * bool(
        unserved
    )
    return Pruning(dict(outputs), before, after, tuple(files), (*job.fleet.warnings, *job.notes, *said))


def pruning_edit(job: Job, candidate: Candidate, added: Edit | None = None) -> Edit:
    """`added` is a repair's, made in the same pass: PTX that it has compiled is no longer loaded."""
    binary, _, fleet = candidate
    loadings = {gpu: loading(binary.units, gpu) for gpu in fleet.gpus}
    signs = {gpu: Signs(each.loads, gpu, binary.vendor) for gpu, each in loadings.items()}
    askers = [each for gpu in fleet.gpus for each in _on_any_driver(gpu)]
    # The rule counts a relocatable unit as served because a link could compile its PTX, so that must stay.
    linkers = [Gpu("", capability) for each in loadings.values() for capability in each.linked_for]

    def is_variant(unit: Unit, gpu: Gpu) -> bool:
        answer = loadings[gpu].loads.get(unit)
        same_major = any(image.target.capability.major == gpu.capability.major for image in unit.images)
        return (
            bool(answer and answer.cause in NOTHING_FITS and not same_major)
            and signs[gpu].of(unit) in (Sign.VENDOR, Sign.SPECIFIC)
            and signs[gpu].has_native_code
        )

    edit, whole = dict(added or {}), Counter[str]()
    for unit in (unit for unit in binary.units if unit.images):
        change = edit.get(unit, Change())
        images = (*unit.images, *(addition.image for addition in change.add))
        loaded = {
            load(images, gpu).image for gpu in (*askers, *linkers * (unit.role is Role.RELOCATABLE))
        } - {None}
        reason = _why_whole(unit)
        if (
            not reason
            and not loaded
            and not (unit.role is Role.PLAIN and all(is_variant(unit, gpu) for gpu in fleet.gpus))
        ):
            reason = "that no fleet GPU loads, and that may not be meant for others"
        if reason:
            whole[reason] += not unit.is_empty()
        elif drop := _unwanted(unit, fleet.policy) - loaded:
            edit[unit] = change._replace(drop=change.drop | drop)
    if edit != (added or {}) and (failing := _hidden_failure(candidate, added or {}, edit)):
        reason = f"it fails on {failing}, and a check of the pruned copy would no longer show that"
        job.leave(binary.location, reason)
        return added or {}
    for reason, count in (+whole).items():
        job.leave(binary.location, reason, count)
    return edit


def _hidden_failure(candidate: Candidate, unpruned: Edit, pruned: Edit) -> Gpu | None:
    """A GPU on which any kind of check fails without the pruning, and would pass with it."""

    def passes(verdict: Verdict, leniency: Leniency) -> bool:
        return all(
            each.passes(candidate.fleet.policy) or leniency.excuses(each.sign, each.code, each.outcome)
            for each in verdict.findings
        )

    def verdicts(edit: Edit) -> dict[Gpu, Verdict]:
        return judge(Question(candidate.fleet, FOR_AUDIT), candidate.after(edit)).verdicts

    try:
        was = verdicts(unpruned)
        failing = [
            (gpu, each) for gpu in was for each in (STRICT, LENIENT, FOR_AUDIT) if not passes(was[gpu], each)
        ]
        now = verdicts(pruned) if failing else {}
    except LeftAloneError:
        return None  # it will not be written either
    return next((gpu for gpu, leniency in failing if passes(now[gpu], leniency)), None)


def _why_whole(unit: Unit) -> str | None:
    if unit.role in OUTSIDE_SECTIONS:
        return "outside the fat binary sections, which the library may parse by itself"
    if any(image.grouped for image in unit.images):
        return "with a concat group"
    if any(image.target.kind in (Kind.UNKNOWN, Kind.TILE) for image in unit.images):
        return "with Tile IR or an unknown kind of image"
    return None


def _unwanted(unit: Unit, policy: Policy) -> frozenset[Image]:
    """All but the policy's PTX, and LTO-IR, which libraries link at run time, out of the rule's sight."""
    ptx = targets_of(unit.images, Kind.PTX)
    # Only generic PTX is a fallback for other GPUs, so it goes before newer `a` or `f` PTX.
    candidates = [target for target in ptx if not target.suffix] or ptx
    fallback = fallback_ptx(policy, {target.capability for target in candidates})
    kept = {target for target in candidates if target.capability in fallback}
    return frozenset(
        image
        for image in unit.images
        if image.target.kind in (Kind.CUBIN, Kind.PTX) and image.target not in kept
    )


def _on_any_driver(gpu: Gpu) -> Iterator[Gpu]:
    """Which cubin a Tegra part takes depends on its driver."""
    yield gpu
    if is_tegra(gpu.capability) and not driver_is_known(gpu):
        yield from (gpu._replace(cuda_compat=release) for release in releases())


def _unserved(candidate: Candidate) -> Iterator[Gpu]:
    binary, _, fleet = candidate
    for gpu in fleet.gpus:
        loads = loading(binary.units, gpu).loads
        signs = Signs(loads, gpu, binary.vendor)
        bad = ((unit, each) for unit, each in loads.items() if each.outcome in (Outcome.JIT, Outcome.FAILS))
        if outcomes_of(
            (unit, each)
            for unit, each in bad
            if not FOR_AUDIT.excuses(signs.of(unit), each.cause, each.outcome)
        ):
            yield gpu


def _size_on_disk(paths: Iterable[str]) -> int:
    tops = set(map(real_path, paths))
    files = (
        os.path.join(folder, name) for top in tops for folder, _, names in os.walk(top) for name in names
    )
    return sum(os.lstat(each).st_size for each in (*files, *filter(os.path.isfile, tops)))
