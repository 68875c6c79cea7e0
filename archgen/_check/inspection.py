"""What is inside these files, and which known GPUs do they serve?"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from archgen._binary.archives.walk import Member, Walk
from archgen._binary.units.kernels import kernels_in
from archgen._binary.units.reader import Binary
from archgen._binary.units.workers import Workers, examine_all, with_binary
from archgen._catalog.architectures import one_gpu_of_each
from archgen._catalog.drivers import highest
from archgen._check.judge import outcomes_of, sizes
from archgen._model.code import Cause, Image, Kind, Outcome, worst
from archgen._model.fleet import Gpu
from archgen._model.report import InspectedFile, Inspection
from archgen._rule import demands
from archgen._rule.links import loading


class _Seen(NamedTuple):
    on_disk: str
    file: InspectedFile
    outcomes: dict[Gpu, set[Outcome]]
    doubts: list[str]


def inspect(paths: Sequence[str], *, kernels: bool = False, effort: Workers | None = None) -> Inspection:
    walk = Walk(paths)
    seen = examine_all(walk, partial(_examine, kernels), effort or Workers())
    doubts = [fact for each in seen for fact in each.doubts]
    doubt = {Outcome.UNKNOWN} if doubts else set()
    telling = {each.on_disk for each in seen if any(each.outcomes.values()) or each.doubts}
    doubts += (f"{path}: no device code was found" for path in walk.paths_without(telling))
    served = ((gpu, worst(doubt.union(*(each.outcomes[gpu] for each in seen)))) for gpu in one_gpu_of_each())
    return Inspection(tuple(each.file for each in seen if each.file.units), tuple(served), tuple(doubts))


def _examine(kernels: bool, member: Member) -> _Seen:
    def look(binary: Binary) -> _Seen:
        outcomes = {gpu: outcomes_of(loading(binary.units, gpu).loads.items()) for gpu in one_gpu_of_each()}
        file = _describe(binary)._replace(kernels=tuple(kernels_in(binary.units)) if kernels else None)
        doubts = [
            f"{binary.location}: {each.fact}"
            + f"; {each.remedy.partition(';')[0]}" * (each.cause is Cause.NOT_READ)
            for each in binary.unread
        ]
        return _Seen(binary.location.file, file, outcomes, doubts)

    return with_binary(look, lambda entry: True, member)


def _describe(binary: Binary) -> InspectedFile:
    images = {image for unit in binary.units for image in unit.images}
    cubins, ptx = (
        {image for image in images if image.target.kind is kind} for kind in (Kind.CUBIN, Kind.PTX)
    )
    # Two releases can share a PTX version, so the cubins are the better witnesses.
    toolkits = tuple(sorted({image.cuda for image in cubins or ptx if image.cuda}))
    return InspectedFile(
        str(binary.location),
        len(binary.units),
        sizes(binary.units, set()),
        toolkits,
        _least_driver(cubins),
        _least_driver(ptx),
    )


def _least_driver(images: set[Image]) -> str | None:
    floor = highest(demand.floor for image in images for demand in demands(image))
    return floor and str(floor.linux or f"of CUDA {floor.cuda}")
