"""What to do after a refusal: the toolkits that would serve, or the fewest builds that would."""

from collections.abc import Collection
from functools import cache
from itertools import combinations, groupby

from archgen._base.phrases import listed
from archgen._catalog.toolkits import known_toolkit, releases
from archgen._model.fleet import Fleet, Gpu, Policy
from archgen._model.plan import Toolkit
from archgen._model.versions import Release
from archgen._plan.targets import best_effort_plan, refusal


def serves(toolkit: Toolkit, gpu: Gpu, policy: Policy) -> bool:
    """Whether the toolkit can build for this GPU alone, under this policy."""
    # Rows that differ only in these fields share one cached answer.
    return _serves(toolkit, gpu._replace(count=1, hosts=(), place=""), policy)


@cache
def _serves(toolkit: Toolkit, gpu: Gpu, policy: Policy) -> bool:
    plan = best_effort_plan(Fleet(gpus=(gpu,), policy=policy), toolkit)
    _, answer = plan.loads[0]
    return refusal(gpu, answer, plan) is None


def advice(fleet: Fleet, current: Toolkit | None) -> str:
    """The hint for a refused fleet. `current` is the toolkit that was tried, which the table may lack."""
    toolkits = {release: known_toolkit(release) for release in releases()}
    if current:
        toolkits[current.release] = current
    served: dict[Release, frozenset[Gpu]] = {}
    for release, toolkit in sorted(toolkits.items()):
        served[release] = frozenset(gpu for gpu in fleet.gpus if serves(toolkit, gpu, fleet.policy))

    served_by_any = {gpu for gpus in served.values() for gpu in gpus}
    if unserved := [gpu for gpu in fleet.gpus if gpu not in served_by_any]:
        return _advice_for_unserved(unserved, toolkits.values(), fleet.policy)

    builds = _fewest_builds(served, frozenset(fleet.gpus))
    if len(builds) == 1:
        serving = _releases_serving(served, builds[0])
        verb = "serves" if sum(serving.values()) == 1 else "serve"
        return f"{release_spans(serving)} {verb} this whole fleet"
    lines = [f"no release serves this whole fleet; split it into {len(builds)} builds:"]
    for build in builds:
        gpus = [gpu for gpu in fleet.gpus if gpu in build]
        spans = release_spans(_releases_serving(served, build))
        lines.append(f"  {spans} for {listed(gpus)}{_only_option(gpus, fleet)}")
    return "\n".join(lines)


def _advice_for_unserved(gpus: list[Gpu], toolkits: Collection[Toolkit], policy: Policy) -> str:
    """The hint for GPUs that none of the toolkits serves."""

    def is_served_without_baseline(gpu: Gpu) -> bool:
        return any(serves(toolkit, gpu, policy._replace(baseline=None)) for toolkit in toolkits)

    if policy.baseline and all(is_served_without_baseline(gpu) for gpu in gpus):
        return f"no release serves {listed(gpus)} from baseline {policy.baseline}: change or drop it"
    newer = "a newer driver" if any(gpu.driver for gpu in gpus) else "a newer nvcc"
    return f"no known release serves {listed(gpus)}: use {newer}, or leave it out with --only"


def _fewest_builds(served: dict[Release, frozenset[Gpu]], whole: frozenset[Gpu]) -> list[frozenset[Gpu]]:
    """Split the fleet into the fewest groups that one release each can serve.

    This is an exact set cover. Few releases serve a group that no other contains, so trying all is quick.
    """
    groups = list(dict.fromkeys(reversed(served.values())))  # the newest release's first
    widest = [group for group in groups if not any(group < other for other in groups)]
    for size in range(1, len(widest) + 1):
        for cover in combinations(widest, size):
            if frozenset().union(*cover) == whole:
                # A GPU that is in several groups goes to the newest release.
                builds = [group.difference(*cover[:index]) for index, group in enumerate(cover)]
                return builds[::-1]
    raise AssertionError("every GPU is served by some release")


def _releases_serving(served: dict[Release, frozenset[Gpu]], gpus: frozenset[Gpu]) -> dict[Release, bool]:
    """For each release, whether it serves all of these GPUs."""
    return {release: gpus <= group for release, group in served.items()}


def release_spans(chosen: dict[Release, bool]) -> str:
    """Name the releases whose value is True, with neighbours joined: `CUDA 11.8 to 12.9`."""
    spans = []
    for is_chosen, group in groupby(chosen, key=lambda release: chosen[release]):
        if is_chosen:
            first, *later = group
            spans.append(f"{first} to {later[-1]}" if later else str(first))
    return "CUDA " + " and ".join(spans)


def _only_option(gpus: list[Gpu], fleet: Fleet) -> str:
    """The --only option that selects just these GPUs of the fleet, or "" if no range of capabilities does."""
    low = min(gpu.capability for gpu in gpus)
    high = max(gpu.capability for gpu in gpus)
    selected = [gpu for gpu in fleet.gpus if low <= gpu.capability <= high]
    if len(selected) != len(gpus):
        return ""
    return f" (--only '=={low}')" if low == high else f" (--only '>={low},<={high}')"
