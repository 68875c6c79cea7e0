"""Which cubins to make for a binary, and with which ptxas."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from archgen._binary.units.unit import Unit
from archgen._model.code import CURED_BY_COMPILING, NATIVE, Image, Kind, Outcome, Role, badness
from archgen._model.fleet import Fleet, Gpu
from archgen._plan.from_ptx import cubin_from
from archgen._plan.ptxas import Ptxas, how_to_get_one
from archgen._rewrite.editor.hosts import why_fixed_in_size
from archgen._rewrite.editor.session import Candidate
from archgen._rule import load
from archgen._rule.links import loading


class Compilation(NamedTuple):
    unit: Unit
    ptx: Image
    cubin: Image
    ptxas: Ptxas
    gpus: frozenset[Gpu]  # that it cures


class Linking(NamedTuple):
    """A new cubin for a device link, from compiled units and from cubins that the others have."""

    link: Unit
    compiled: tuple[Compilation, ...]
    ready: tuple[tuple[Unit, Image], ...]


class Obstacle(NamedTuple):
    unit: Unit
    gpu: Gpu
    reason: str


class Choice(NamedTuple):
    compilations: list[Compilation]
    linkings: list[Linking]
    obstacles: list[Obstacle]


def needs_of(candidate: Candidate) -> dict[Unit, dict[Gpu, Image]]:
    """For each unit, the GPUs that would compile it or cannot, and the PTX that each would take."""
    needs: dict[Unit, dict[Gpu, Image]] = {}
    for gpu in sorted(
        candidate.fleet.gpus, key=lambda gpu: (gpu.capability, gpu.driver.parts if gpu.driver else ())
    ):
        for unit, answer in loading(candidate.binary.units, gpu).loads.items():
            if answer.cause in CURED_BY_COMPILING and answer.image and not unit.is_empty():
                needs.setdefault(unit, {})[gpu] = answer.image
    return needs


def choose(candidate: Candidate, needs: dict[Unit, dict[Gpu, Image]], compilers: Sequence[Ptxas]) -> Choice:
    choice, fixed = Choice([], [], []), why_fixed_in_size(candidate.binary)
    for unit, wanting in needs.items():
        reason = fixed.get(unit) or "it has a concat group" * any(image.grouped for image in unit.images)
        chosen = [] if reason else _compilations(unit, wanting, candidate.fleet, compilers)
        choice.compilations.extend(chosen)
        uncured = (gpu for gpu in wanting if not any(gpu in each.gpus for each in chosen))
        choice.obstacles.extend(
            Obstacle(unit, gpu, reason or _why_not(wanting[gpu], gpu, compilers)) for gpu in uncured
        )
    choice.linkings.extend(
        each for each in _linkings(candidate, choice.compilations) if each.link not in fixed
    )
    return choice


def _compilations(
    unit: Unit, wanting: dict[Gpu, Image], fleet: Fleet, compilers: Sequence[Ptxas]
) -> list[Compilation]:
    """The oldest GPU first: a cubin serves only upwards, so under `cover: fewest` each is needed."""
    enough = NATIVE if fleet.policy.cover == "fewest" else (Outcome.EXACT,)
    images, chosen = unit.images, list[Compilation]()
    for gpu, ptx in wanting.items():
        if load(images, gpu).outcome in enough:
            continue
        offers = [
            Compilation(unit, ptx, cubin, ptxas, frozenset())
            for ptxas in compilers
            if (cubin := cubin_from(ptx, gpu, ptxas.toolkit))
            and _is_harmless(cubin, unit.images, images, fleet)
        ]
        if offers:
            chosen.append(
                max(offers, key=lambda offer: offer.cubin.target)
            )  # of equals, the first: the oldest
            images = (*images, chosen[-1].cubin)
    answers = {gpu: load(images, gpu) for gpu in wanting}
    served = {gpu: answer.image for gpu, answer in answers.items() if answer.outcome in NATIVE}
    return [
        each._replace(gpus=frozenset(gpu for gpu in served if served[gpu] == each.cubin)) for each in chosen
    ]


def _is_harmless(cubin: Image, original: Sequence[Image], images: Sequence[Image], fleet: Fleet) -> bool:
    """A driver commits to its best cubin, so one that is too new for it would break a GPU that works."""
    if any(image.target == cubin.target for image in images):
        return False
    for gpu in fleet.gpus:
        first, now, after = (load(each, gpu) for each in (original, images, (*images, cubin)))
        if badness(after.outcome) > badness(now.outcome) or (first.outcome in NATIVE and after != first):
            return False
    return True


def _why_not(ptx: Image, gpu: Gpu, compilers: Sequence[Ptxas]) -> str:
    if any(cubin_from(ptx, gpu, each.toolkit) for each in compilers):
        return f"a cubin for {gpu} from this ptxas would break a row with an older driver"
    return how_to_get_one(ptx, gpu)


def _linkings(candidate: Candidate, compilations: list[Compilation]) -> Iterator[Linking]:
    """Which of several links took a unit is not recorded, so then the driver is left to link at load."""
    units = candidate.binary.units
    links = [unit for unit in units if unit.role is Role.LINK]
    by_cubin: dict[tuple[Image, Ptxas], list[Compilation]] = {}
    for each in (each for each in compilations if each.unit.role is Role.RELOCATABLE and len(links) == 1):
        by_cubin.setdefault((each.cubin, each.ptxas), []).append(each)
    for (cubin, ptxas), compiled in by_cubin.items():
        done, gpu = {each.unit for each in compiled}, Gpu("", cubin.target.capability)
        others = {
            unit: load(unit.images, gpu)
            for unit in units
            if unit.role is Role.RELOCATABLE and unit not in done
        }
        ready = tuple(
            (unit, answer.image)
            for unit, answer in others.items()
            if answer.image and answer.chose(Kind.CUBIN)
        )
        complete = all(answer.chose(Kind.CUBIN) or unit.is_empty() for unit, answer in others.items())
        # nvlink leaves an empty cubin for a target that none of its inputs has; the new one replaces it.
        real = [image for image in links[0].images if not links[0].is_empty(image)]
        if ptxas.nvlink and complete and _is_harmless(cubin, real, real, candidate.fleet):
            yield Linking(links[0], tuple(compiled), ready)
