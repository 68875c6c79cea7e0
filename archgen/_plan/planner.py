"""From a fleet and a toolkit to a plan, or to a refusal that says what would work."""

from archgen._base.errors import ArchgenError, RefusedError
from archgen._base.phrases import listed
from archgen._catalog.architectures import one_gpu_of_each, same_chip
from archgen._catalog.drivers import driver_warnings
from archgen._catalog.toolkits import known_toolkit, releases
from archgen._model.code import Load
from archgen._model.fleet import Fleet, Gpu, distinct
from archgen._model.plan import BuildPlan, Toolkit, images_of
from archgen._plan.advice import advice, serves
from archgen._plan.targets import best_effort_plan, refusal
from archgen._rule import load


def plan(fleet: Fleet, toolkit: Toolkit | None) -> BuildPlan:
    """Choose the targets for a fleet, or raise RefusedError if the toolkit cannot serve all of it.

    With no toolkit, plan for the newest release that serves the whole fleet.
    """
    fleet = fleet._replace(gpus=distinct(fleet.gpus))
    _validate(fleet)
    fleet = fleet._replace(warnings=(*fleet.warnings, *driver_warnings(fleet.gpus)))
    if toolkit is None:
        toolkit = _newest_serving(fleet)
        note = f"no nvcc found: planned for CUDA {toolkit.release}, the newest that serves this fleet"
        fleet = fleet._replace(warnings=(*fleet.warnings, note))
    result = best_effort_plan(fleet, toolkit)
    reasons: dict[Gpu, str] = {}
    for gpu, answer in result.loads:
        if reason := refusal(gpu, answer, result):
            reasons[gpu] = reason
    if reasons:
        first, *others = reasons
        fact = reasons[first]
        if others:
            fact += f"; nor can it serve {listed(others)}"
        raise RefusedError(fact, place=first.place, hint=advice(fleet, toolkit))
    return result


def outside_the_fleet(result: BuildPlan) -> list[tuple[Gpu, Load]]:
    """What each known architecture that the fleet lacks would do with this build."""
    images = images_of(result.gencodes, result.toolkit)
    loads = []
    for other in one_gpu_of_each():
        if not any(same_chip(other.capability, gpu.capability) for gpu in result.fleet.gpus):
            loads.append((other, load(images, other)))
    return loads


def _validate(fleet: Fleet) -> None:
    """Reject a fleet and policy that no toolkit could make sense of."""
    if not fleet.gpus:
        raise ArchgenError("the fleet has no GPUs", place=fleet.source, hint="list at least one")
    baseline = fleet.policy.baseline
    features = fleet.policy.features
    if baseline and features != "portable":
        raise ArchgenError(
            f"baseline cannot go with features: {features}, whose code needs its own virtual architecture",
            place=fleet.source,
            hint="drop one of the two",
        )
    oldest = min(fleet.gpus, key=lambda gpu: gpu.capability)
    if baseline and baseline > oldest.capability:
        hint = f"lower it to {oldest.capability}, or leave that GPU out with --only"
        raise ArchgenError(f"baseline {baseline} is above {oldest}", place=oldest.place, hint=hint)


def _newest_serving(fleet: Fleet) -> Toolkit:
    for release in reversed(releases()):
        if all(serves(known_toolkit(release), gpu, fleet.policy) for gpu in fleet.gpus):
            return known_toolkit(release)
    raise RefusedError("no CUDA release serves the whole fleet", place=fleet.source, hint=advice(fleet, None))
