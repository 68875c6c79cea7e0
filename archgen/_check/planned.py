"""`--as-planned`: does each unit hold the plan's targets, no fewer and no more?"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from archgen._base.phrases import listed
from archgen._binary.units.unit import Unit
from archgen._catalog.toolkits import nearest_toolkit
from archgen._model.code import OUTSIDE_SECTIONS, Cause, Image, Kind, Load, Outcome, Role, targets_of
from archgen._model.fleet import Fleet, Gpu
from archgen._model.plan import BuildPlan
from archgen._model.versions import Release
from archgen._plan.targets import draft
from archgen._rule import load
from archgen._rule.hosts import runs_on

_DEVICE_RUNTIME = "cuda_device_runtime"  # NVIDIA's own unit, which a device link may bring in


class Departure(NamedTuple):
    code: Cause
    outcome: Outcome
    reason: str
    remedy: str
    units: list[Unit]


def departures(
    loads: list[tuple[Unit, Load]], gpu: Gpu, cpu: str | None, fleet: Fleet
) -> Iterator[Departure]:
    """Each unit is held to the plan for the toolkit that built it, so no compiler is needed."""
    alike: dict[tuple[tuple[Image, ...], Role, Outcome, Release], list[Unit]] = {}
    for unit, answer in loads:
        ours = unit.role not in OUTSIDE_SECTIONS and not unit.is_empty() and not _is_device_runtime(unit)
        if ours and (release := unit.toolkit()):
            alike.setdefault((unit.images, unit.role, answer.outcome, release), []).append(unit)
    # A build for one CPU may follow the plan for its own rows, or that for the whole fleet.
    own_rows = fleet._replace(gpus=tuple(row for row in fleet.gpus if runs_on(cpu, row)))
    for (images, role, outcome, release), units in alike.items():
        found = [list(_differences(images, role, gpu, _plan(each, release))) for each in (own_rows, fleet)]
        for code, reason, remedy in found[0] if all(found) else ():
            yield Departure(code, outcome, reason, remedy, units)


@cache
def _plan(fleet: Fleet, release: Release) -> BuildPlan:
    return draft(fleet, nearest_toolkit(release))


def _is_device_runtime(unit: Unit) -> bool:
    return unit.role is Role.RELOCATABLE and _DEVICE_RUNTIME in unit.name


def _differences(
    images: tuple[Image, ...], role: Role, gpu: Gpu, plan: BuildPlan
) -> Iterator[tuple[Cause, str, str]]:
    held = [target for target in targets_of(images) if target.kind in (Kind.CUBIN, Kind.PTX)]
    own = dict(plan.loads)[gpu].image
    missing = [
        gencode
        for gencode in plan.gencodes
        if gencode.code not in held
        # PTX is for no GPU in particular, and a device link keeps none.
        and (role is not Role.LINK if gencode.code.kind is Kind.PTX else own and gencode.code == own.target)
    ]
    if missing:
        reason = f"the plan has {listed(gencode.code for gencode in missing)}, and it does not"
        yield Cause.MISSING_TARGET, reason, _flags(plan)
    wanted = {gencode.code for gencode in plan.gencodes}
    wanted |= {
        answer.image.target for answer in (load(images, row) for row in plan.fleet.gpus) if answer.image
    }
    if extra := [target for target in held if target not in wanted]:
        yield (
            Cause.EXTRA_TARGET,
            f"no fleet GPU loads {listed(extra, 12)}, and the plan lacks it",
            _flags(plan),
        )


def _flags(plan: BuildPlan) -> str:
    return f"build with exactly {' '.join(plan.nvcc_flags)}"
