"""The rule applied to each unit of a binary, with what a device link changes."""

from collections.abc import Sequence
from functools import cache
from typing import Generic, Protocol, TypeVar

from archgen._model.code import NATIVE, Cause, Image, Kind, Load, Outcome, Role
from archgen._model.fleet import Gpu
from archgen._model.versions import Capability
from archgen._rule.images import fits, load


class Loadable(Protocol):
    """What the rule needs to know of a unit."""

    @property
    def images(self) -> tuple[Image, ...]: ...

    @property
    def role(self) -> Role: ...

    def is_empty(self, only: Image | None = None) -> bool: ...

    def kernels(self, only: Image | None = None) -> list[str]: ...


_Unit = TypeVar("_Unit", bound=Loadable)


class Loading(Generic[_Unit]):
    """What one GPU does with the units of one binary."""

    def __init__(self, loads: dict[_Unit, Load], linked_for: set[Capability], links_at_load: bool) -> None:
        # The answer for each unit that counts. A unit is missing if the driver loads another in its place.
        self.loads = loads
        self.linked_for = linked_for  # the targets of the device links that serve this GPU
        self.links_at_load = links_at_load  # whether the driver must link some units itself, at each load


def loading(units: Sequence[_Unit], gpu: Gpu) -> Loading[_Unit]:
    """Apply the rule to each unit of a binary, leaving out any unit that another takes the place of."""
    cached_load = cache(lambda images: load(images, gpu))  # thousands of units share a few tuples of images
    loads: dict[_Unit, Load] = {unit: cached_load(unit.images) for unit in units}
    relocatable = [unit for unit in units if unit.role is Role.RELOCATABLE]
    if not relocatable:
        return Loading(loads, linked_for=set(), links_at_load=False)

    links = [unit for unit in units if unit.role is Role.LINK]
    linked_for: set[Capability] = set()
    idle_links: list[_Unit] = []  # the device links that have no code for this GPU
    for link in links:
        image = loads[link].image
        # nvlink leaves an empty cubin for a target that none of its inputs has.
        if loads[link].outcome in NATIVE and image and not link.is_empty(image):
            linked_for.add(image.target.capability)
        else:
            idle_links.append(link)
    links_without_cubin = [link for link in idle_links if not loads[link].chose(Kind.CUBIN)]
    # An empty link that lacks a cubin does no harm if another link serves this GPU.
    driver_must_link = any(not linked_for or not link.is_empty() for link in links_without_cubin)
    if driver_must_link:
        loads |= {unit: load(unit.images, gpu, by_linker=True) for unit in relocatable}
    for link in idle_links:
        # The relocatable units take its place, unless the driver chooses its cubin and is too old for that.
        if loads[link].outcome is not Outcome.FAILS or loads[link].image is None:
            del loads[link]

    linked_kinds = _kinds_compiled_by_links(idle_links)
    for unit in relocatable:
        if loads[unit].outcome in NATIVE:
            continue
        if any(_can_compile(unit, linked_kinds, Gpu("", capability)) for capability in linked_for):
            del loads[unit]
        elif not links and _can_compile(unit, {Kind.LTO}, gpu) and loads[unit].outcome is Outcome.FAILS:
            reason = "it holds LTO-IR that no device link has compiled yet"
            loads[unit] = Load(Outcome.UNKNOWN, None, reason, Cause.UNLINKED_LTO)

    # Bazel links cubins, and then keeps only each unit's newest PTX. Only the link's kernels show that.
    ptx_units = [unit for unit in relocatable if unit in loads and _has_only_unfit_ptx(unit, loads[unit])]
    if ptx_units and links and not idle_links:
        kernels = {kernel for unit in ptx_units for kernel in unit.kernels()}
        if kernels and kernels <= {kernel for link in links for kernel in link.kernels(loads[link].image)}:
            for unit in ptx_units:
                del loads[unit]

    has_native_code = any(
        loads[unit].outcome in NATIVE and not unit.is_empty() for unit in relocatable if unit in loads
    )
    return Loading(loads, linked_for=linked_for, links_at_load=has_native_code and driver_must_link)


def _kinds_compiled_by_links(idle_links: Sequence[Loadable]) -> set[Kind]:
    """The kinds of image that the links which serve a GPU are assumed to have compiled into their cubins.

    nvlink compiles both LTO-IR and PTX, but which link took a unit is not recorded. If an idle link holds
    other code, it may be the one that took the unit, so nothing is assumed. PTX, which would JIT, is not
    assumed to be compiled even when the idle links are empty.
    """
    if not idle_links:
        return {Kind.LTO, Kind.PTX}
    if all(link.is_empty() for link in idle_links):
        return {Kind.LTO}
    return set()


def _has_only_unfit_ptx(unit: Loadable, answer: Load) -> bool:
    return answer.cause is Cause.NO_IMAGE and all(image.target.kind is Kind.PTX for image in unit.images)


def _can_compile(unit: Loadable, kinds: set[Kind], gpu: Gpu) -> bool:
    """Whether the unit has an image of these kinds that compiles for the GPU. LTO-IR fits as PTX does."""
    return any(
        fits(image.target._replace(kind=Kind.PTX), gpu) for image in unit.images if image.target.kind in kinds
    )
