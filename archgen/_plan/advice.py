"""What to do after a refusal: the toolkits that would serve, or the fewest builds that would."""

from functools import cache
from itertools import combinations, groupby

from archgen._base.phrases import listed
from archgen._catalog.toolkits import known_toolkit, releases
from archgen._model.fleet import Fleet, Gpu, Policy
from archgen._model.plan import Toolkit
from archgen._model.versions import Release
from archgen._plan.targets import draft, refusal


def serves(toolkit: Toolkit, gpu: Gpu, policy: Policy) -> bool:
    return _serves(toolkit, gpu._replace(count=1, hosts=(), place=""), policy)


@cache
def _serves(toolkit: Toolkit, gpu: Gpu, policy: Policy) -> bool:
    alone = draft(Fleet((gpu,), policy), toolkit)
    return refusal(*alone.loads[0], alone) is None


def advice(fleet: Fleet, in_hand: Toolkit | None) -> str:
    toolkits = {release: known_toolkit(release) for release in releases()}
    if in_hand:
        toolkits[in_hand.release] = in_hand
    served = {
        release: frozenset(gpu for gpu in fleet.gpus if serves(toolkit, gpu, fleet.policy))
        for release, toolkit in sorted(toolkits.items())
    }
    hopeless = [gpu for gpu in fleet.gpus if not any(gpu in some for some in served.values())]
    if hopeless and (baseline := fleet.policy.baseline):
        without = fleet.policy._replace(baseline=None)
        if all(any(serves(toolkit, gpu, without) for toolkit in toolkits.values()) for gpu in hopeless):
            return f"no release serves {listed(hopeless)} from baseline {baseline}: change or drop it"
    if hopeless:
        newer = "a newer driver" if any(gpu.driver for gpu in hopeless) else "a newer nvcc"
        return f"no known release serves {listed(hopeless)}: use {newer}, or leave it out with --only"
    builds = _fewest_builds(served, frozenset(fleet.gpus))
    if len(builds) == 1:
        spans = _spans(served, builds[0])
        return f"{spans} {'serves' if spans.count('.') == 1 else 'serve'} this whole fleet"
    lines = [f"no release serves this whole fleet; split it into {len(builds)} builds:"]
    for part in builds:
        gpus = [gpu for gpu in fleet.gpus if gpu in part]
        lines.append(f"  {_spans(served, part)} for {listed(gpus)}{_only_option(gpus, fleet)}")
    return "\n".join(lines)


def _fewest_builds(served: dict[Release, frozenset[Gpu]], whole: frozenset[Gpu]) -> list[frozenset[Gpu]]:
    """An exact set cover. Few releases serve a set that no other contains, so trying all is quick."""
    sets = list(dict.fromkeys(reversed(served.values())))
    widest = [some for some in sets if not any(some < other for other in sets)]
    covers = (chosen for size in range(1, len(widest) + 1) for chosen in combinations(widest, size))
    cover = next(chosen for chosen in covers if frozenset().union(*chosen) == whole)
    return [some.difference(*cover[:index]) for index, some in enumerate(cover)][::-1]


def _spans(served: dict[Release, frozenset[Gpu]], gpus: frozenset[Gpu]) -> str:
    return release_spans({release: gpus <= some for release, some in served.items()})


def release_spans(chosen: dict[Release, bool]) -> str:
    """`CUDA 11.8 to 12.9`, of the releases that are chosen."""
    runs = [list(run) for serving, run in groupby(chosen, key=chosen.__getitem__) if serving]
    return "CUDA " + " and ".join(f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs)


def _only_option(part: list[Gpu], fleet: Fleet) -> str:
    """The option that selects this part, where a range of capabilities does."""
    low, high = min(gpu.capability for gpu in part), max(gpu.capability for gpu in part)
    if sum(low <= gpu.capability <= high for gpu in fleet.gpus) != len(part):
        return ""
    return f" (--only '=={low}')" if low == high else f" (--only '>={low},<={high}')"
