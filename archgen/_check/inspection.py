"""`inspect`: what is inside these files, and which known GPUs do they serve?"""

from collections.abc import Sequence

from archgen._binary.facts import Detail
from archgen._binary.survey import read_survey, walk_with_listings
from archgen._binary.units.workers import Workers
from archgen._catalog.architectures import one_gpu_of_each
from archgen._catalog.drivers import highest
from archgen._check.check import target_sizes
from archgen._check.packages import Judge, log_verdicts
from archgen._model.code import Cause, Image, Kind, Outcome, worst
from archgen._model.facts import FileFacts, Unread
from archgen._model.findings import Strictness
from archgen._model.fleet import Gpu
from archgen._model.location import Location
from archgen._model.results import InspectedFile, Inspection
from archgen._rule import demands

_NO_CODE = Unread("no device code was found", Cause.NO_DEVICE_CODE, ())


def inspect(paths: Sequence[str], *, kernels: bool = False, workers: Workers | None = None) -> Inspection:
    survey = read_survey(walk_with_listings(paths), Detail(kernels=kernels), workers or Workers())
    judge = Judge(survey, Strictness.OTHERS_CODE)
    unread = [(file.location, unread) for file in survey.files for unread in file.unread]
    telling = [file for file in survey.files if file.has_code or file.unread]
    unread += ((Location.of(path), _NO_CODE) for path in survey.paths_without(telling))
    return Inspection(
        files=tuple(_inspected(file, kernels) for file in survey.files if file.groups),
        gpus=tuple((gpu, _outcome(judge, gpu)) for gpu in one_gpu_of_each()),
        unread=tuple(unread),
    )


def _outcome(judge: Judge, gpu: Gpu) -> Outcome:
    packages = judge.packages(gpu).values()
    log_verdicts(packages)
    outcomes: set[Outcome] = set()
    excused_outcomes: set[Outcome] = set()
    for package in packages:
        outcomes |= package.native_outcomes | {finding.outcome for finding in package.findings}
        excused_outcomes |= {finding.outcome for verdict in package.verdicts for finding in verdict.excused}
    if not outcomes:
        return worst(excused_outcomes)  # files of which all is excused serve no GPU for that reason
    return worst(outcomes | {Outcome.PARTIAL} if excused_outcomes else outcomes)


def _inspected(file: FileFacts, with_kernels: bool) -> InspectedFile:
    images = {image for group in file.groups for image in group.images}
    cubins = {image for image in images if image.target.kind is Kind.CUBIN}
    ptx = {image for image in images if image.target.kind is Kind.PTX}
    # Two releases can share a PTX version, so the cubins are the better witnesses.
    toolkits = {image.cuda for image in cubins or ptx if image.cuda}
    return InspectedFile(
        path=str(file.location),
        units=file.unit_count,
        targets=target_sizes(file, loaded=set()),
        toolkits=tuple(sorted(toolkits)),
        cubin_driver=_least_driver(cubins),
        ptx_driver=_least_driver(ptx),
        kernels=file.kernels if with_kernels else None,
    )


def _least_driver(images: set[Image]) -> str | None:
    floor = highest(demand.floor for image in images for demand in demands(image))
    if floor is None:
        return None
    return str(floor.linux) if floor.linux else f"of CUDA {floor.cuda}"
