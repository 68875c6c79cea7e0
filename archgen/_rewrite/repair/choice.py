"""Which cubins to make for a binary, and with which ptxas."""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from archgen._binary.units.editable import why_not_editable
from archgen._binary.units.unit import Unit
from archgen._model.code import CURED_BY_COMPILING, NATIVE, Image, Kind, Outcome, Role, badness
from archgen._model.fleet import Fleet, Gpu
from archgen._plan.from_ptx import cubin_from
from archgen._plan.ptxas import Ptxas, install_command
from archgen._rewrite.editor.session import Candidate
from archgen._rule import load
from archgen._rule.links import loading

_log = logging.getLogger(__name__)


class Compilation(NamedTuple):
    unit: Unit
    ptx: Image
    cubin: Image
    ptxas: Ptxas
    gpus: frozenset[Gpu]  # that it cures

    @property
    def ptx_bytes(self) -> int:
        return self.unit.entry_of(self.ptx).payload.image_size


class Linking(NamedTuple):
    """A new cubin for a device link, from compiled units and from cubins that the others have."""

    link: Unit
    compiled: tuple[Compilation, ...]
    ready: tuple[tuple[Unit, Image], ...]


class Skipped(NamedTuple):
    """A unit that some GPU would compile, and for which no cubin can be made."""

    unit: Unit
    reason: str
    install_command: str = ""  # that brings a ptxas which could


class Choice(NamedTuple):
    compilations: list[Compilation]
    linkings: list[Linking]
    skipped: list[Skipped]


def needs_of(candidate: Candidate) -> dict[Unit, dict[Gpu, Image]]:
    """For each unit, the GPUs that would compile it or cannot, and the PTX that each would take."""
    needs: dict[Unit, dict[Gpu, Image]] = {}
    for gpu in sorted(candidate.fleet.gpus, key=_oldest_first):
        for unit, loaded in loading(candidate.binary.units, gpu).loads.items():
            if loaded.cause in CURED_BY_COMPILING and loaded.image and not unit.is_empty():
                needs.setdefault(unit, {})[gpu] = loaded.image
    return needs


def choose(candidate: Candidate, needs: dict[Unit, dict[Gpu, Image]], compilers: Sequence[Ptxas]) -> Choice:
    binary = candidate.binary
    compilations: list[Compilation] = []
    skipped: list[Skipped] = []
    for unit, ptx_by_gpu in needs.items():
        if obstacle := why_not_editable(binary, growing=unit):
            skipped.append(Skipped(unit, obstacle.reason))
            continue
        chosen = _compilations(unit, ptx_by_gpu, candidate.fleet, compilers)
        compilations += chosen
        for gpu, ptx in ptx_by_gpu.items():
            if not any(gpu in compilation.gpus for compilation in chosen):
                skipped.append(_without_a_compiler(unit, ptx, gpu, compilers))
    for compilation in compilations:
        subject = f"{binary.location}: {compilation.unit.name}"
        _log.info("%s: %s makes %s", subject, compilation.ptxas.path, compilation.cubin.target)
    return Choice(compilations, list(_linkings(candidate, compilations)), skipped)


def _oldest_first(gpu: Gpu) -> tuple[object, ...]:
    return gpu.capability, gpu.driver.parts if gpu.driver else ()


def _compilations(
    unit: Unit, ptx_by_gpu: dict[Gpu, Image], fleet: Fleet, compilers: Sequence[Ptxas]
) -> list[Compilation]:
    """The oldest GPU first: a cubin serves only upwards, so under `cover: fewest` each is needed."""
    enough = NATIVE if fleet.policy.cover == "fewest" else (Outcome.EXACT,)
    images = unit.images
    chosen: list[Compilation] = []
    for gpu, ptx in ptx_by_gpu.items():
        if load(images, gpu).outcome in enough:
            continue
        offers = []
        for ptxas in compilers:
            cubin = cubin_from(ptx, gpu, ptxas.toolkit)
            if cubin and _is_harmless(cubin, unit.images, images, fleet):
                offers.append(Compilation(unit=unit, ptx=ptx, cubin=cubin, ptxas=ptxas, gpus=frozenset()))
        if offers:
            # Of equal offers, max takes the first, which is from the oldest ptxas.
            best = max(offers, key=lambda offer: offer.cubin.target)
            chosen.append(best)
            images = (*images, best.cubin)

    served_by: dict[Image | None, set[Gpu]] = {}
    for gpu in ptx_by_gpu:
        loaded = load(images, gpu)
        if loaded.outcome in NATIVE:
            served_by.setdefault(loaded.image, set()).add(gpu)
    return [offer._replace(gpus=frozenset(served_by.get(offer.cubin, ()))) for offer in chosen]


def _is_harmless(cubin: Image, original: Sequence[Image], images: Sequence[Image], fleet: Fleet) -> bool:
    """A driver commits to its best cubin, so one that is too new for it would break a GPU that works."""
    if any(image.target == cubin.target for image in images):
        return False
    for gpu in fleet.gpus:
        at_first = load(original, gpu)
        with_the_cubin = load((*images, cubin), gpu)
        if badness(with_the_cubin.outcome) > badness(load(images, gpu).outcome):
            return False
        if at_first.outcome in NATIVE and with_the_cubin != at_first:
            return False
    return True


def _without_a_compiler(unit: Unit, ptx: Image, gpu: Gpu, compilers: Sequence[Ptxas]) -> Skipped:
    if any(cubin_from(ptx, gpu, ptxas.toolkit) for ptxas in compilers):
        return Skipped(unit, f"a cubin for {gpu} from this ptxas would break a row with an older driver")
    code = f"{ptx.target} from CUDA {ptx.cuda}" if ptx.cuda else str(ptx.target)
    if command := install_command(ptx, gpu):
        return Skipped(unit, f"{gpu} needs another ptxas for {code}", command)
    return Skipped(unit, f"no ptxas reads {code} and makes a cubin that {gpu} loads on driver {gpu.driver}")


def _linkings(candidate: Candidate, compilations: list[Compilation]) -> Iterator[Linking]:
    """Which of several links took a unit is not recorded, so then the driver is left to link at load."""
    relocatable = [unit for unit in candidate.binary.units if unit.role is Role.RELOCATABLE]
    links = [unit for unit in candidate.binary.units if unit.role is Role.LINK]
    if len(links) != 1 or why_not_editable(candidate.binary, growing=links[0]):
        return
    link = links[0]
    # nvlink leaves an empty cubin for a target that none of its inputs has; the new one replaces it.
    real_images = [image for image in link.images if not link.is_empty(image)]
    by_cubin: dict[tuple[Image, Ptxas], list[Compilation]] = {}
    for compilation in compilations:
        if compilation.unit.role is Role.RELOCATABLE:
            by_cubin.setdefault((compilation.cubin, compilation.ptxas), []).append(compilation)
    for (cubin, ptxas), compiled in by_cubin.items():
        compiled_units = {compilation.unit for compilation in compiled}
        ready = _cubins_at_hand([unit for unit in relocatable if unit not in compiled_units], cubin)
        if (
            ready is not None
            and ptxas.nvlink
            and _is_harmless(cubin, real_images, real_images, candidate.fleet)
        ):
            yield Linking(link=link, compiled=tuple(compiled), ready=ready)


def _cubins_at_hand(units: list[Unit], new_cubin: Image) -> tuple[tuple[Unit, Image], ...] | None:
    """The cubins of these units that can be linked with the new one; None if a unit with code has none."""
    cubins = []
    for unit in units:
        loaded = load(unit.images, Gpu("", new_cubin.target.capability))
        if loaded.image and loaded.chose(Kind.CUBIN):
            cubins.append((unit, loaded.image))
        elif not unit.is_empty():
            return None
    return tuple(cubins)
