"""What passes the rule and may still go wrong."""

from collections.abc import Iterable, Iterator

from archgen._base.phrases import listed
from archgen._binary.formats.cubin import Cubin
from archgen._binary.formats.fatbin import Entry
from archgen._binary.units.reader import Binary
from archgen._binary.units.unit import Unit
from archgen._catalog.drivers import cubin_floor, driver_is_known, meets
from archgen._catalog.toolkits import nearest_toolkit
from archgen._model.code import NATIVE, OUTSIDE_SECTIONS, Cause, Image, Kind, Load, Outcome, Target
from archgen._model.findings import Finding, Label
from archgen._model.fleet import Gpu, Policy
from archgen._plan.targets import best_cubin

_SMALL_IMAGE = 8192  # an empty cubin is about 1 kB, and looking inside every image would be slow
_CUBINS_OPENED = 8  # of a file, the smallest, unless the check is thorough


def cautions(
    loads: dict[Unit, Load], gpu: Gpu, late: bool, policy: Policy, *, thorough: bool
) -> Iterator[str]:
    if late:
        yield "its device link lacks the target, so the driver links the relocatable code at each load"
    cubins = {
        unit: answer.image for unit, answer in loads.items() if answer.outcome in NATIVE and answer.image
    }
    if hollow := [unit.name for unit, image in cubins.items() if _is_hollow(unit, image)]:
        yield f"the cubin of {listed(hollow, 3)} is empty, though not for other GPUs (`#if __CUDA_ARCH__`?)"
    by_size = sorted(cubins, key=lambda unit: unit.entry_of(cubins[unit]).size)
    opened = [unit for unit in by_size if unit.role not in OUTSIDE_SECTIONS and not unit.is_empty()]
    if not thorough:
        yield from _plain_targets({unit.images: unit for unit in opened}.values(), cubins, gpu, policy)
    yield from _lower_virtuals(opened if thorough else opened[:_CUBINS_OPENED], cubins, policy)


def mixed_toolkits(binary: Binary, gpu: Gpu) -> Iterator[Finding]:
    """An empty unit, such as a link's stub, is all that shows which toolkit's runtime came with a file."""
    for unit in binary.units if driver_is_known(gpu) else ():
        cuda = next((image.cuda for image in unit.images if image.target.kind is Kind.CUBIN), None)
        if cuda and not meets(gpu, cubin_floor(cuda)) and unit.is_empty():
            reason = f"CUDA {cuda} had a part in building it, and its runtime needs {cubin_floor(cuda)}"
            remedy = "compile and link with one toolkit that `archgen plan` accepts, or update the driver"
            label = Label(unit.name, unit.identity)
            yield Finding(
                Cause.MIXED_TOOLKITS,
                Outcome.UNKNOWN,
                binary.location,
                gpu,
                reason,
                remedy,
                (label,),
                needs=cuda,
            )
            return


def is_small(entry: Entry) -> bool:
    return entry.payload.image_size < _SMALL_IMAGE


def _is_hollow(unit: Unit, image: Image) -> bool:
    return len(unit.images) > 1 and unit.is_empty(image) and not unit.is_empty()


def _plain_targets(
    units: Iterable[Unit], cubins: dict[Unit, Image], gpu: Gpu, policy: Policy
) -> Iterator[str]:
    lacking: dict[tuple[Target, Target], None] = {}
    for unit in units if policy.features != "portable" else ():
        loaded, release = cubins[unit].target, unit.toolkit()
        planned = best_cubin(gpu, nearest_toolkit(release), policy) if release else None
        if planned and planned.suffix and loaded.suffix not in (planned.suffix, "a"):
            lacking[loaded, planned] = None
    for loaded, planned in lacking:
        yield f"it loads {loaded}, but `features: {policy.features}` asks for {planned}; see --as-planned"


def _lower_virtuals(units: list[Unit], cubins: dict[Unit, Image], policy: Policy) -> Iterator[str]:
    lower: dict[tuple[Target, Target], list[Unit]] = {}
    for unit in units:
        target = cubins[unit].target
        virtual = Cubin(unit.read(unit.entry_of(cubins[unit]))).virtual_capability()
        if virtual and virtual < target.capability and virtual != policy.baseline:
            lower.setdefault((target, Target(Kind.PTX, virtual)), []).append(unit)
    for (target, source), some in lower.items():
        names = listed((unit.name for unit in some), 3)
        yield f"{target} was compiled from {source}, so code paths for newer GPUs are missing: {names}"
