"""Kokkos and flash-attention, which know a few architectures each and take no others."""

from collections.abc import Collection
from functools import cache

from archgen._base.errors import RefusedError
from archgen._base.phrases import listed
from archgen._catalog.tables import rows
from archgen._model.code import Gencode, Kind, Target, numbered_target
from archgen._model.fleet import Gpu
from archgen._model.plan import BuildPlan
from archgen._plan.targets import may_serve

Gencodes = tuple[Gencode, ...]


def spell_kokkos(gencodes: Gencodes) -> str:
    return f"-DKokkos_ARCH_{_choices('kokkos')[gencodes[0].code]}=ON"


def spell_flash_attention(gencodes: Gencodes) -> str:
    return ";".join(_choices("flash-attn")[cubin] for cubin, _ in gencodes if cubin.kind is Kind.CUBIN)


@cache
def _choices(name: str) -> dict[Target, str]:
    """The cubins that this consumer takes, and its word for each."""
    return {
        numbered_target(Kind.CUBIN, number): word
        for consumer, number, word in rows("fixed_lists")
        if consumer == name
    }


def _chosen(plan: BuildPlan, name: str) -> dict[Target, list[Gpu]]:
    """The listed cubin that comes nearest to each GPU's planned one, and the GPUs that it is for."""
    chosen: dict[Target, list[Gpu]] = {}
    for gpu, planned in plan.loads:
        usable = [cubin for cubin in _choices(name) if cubin in plan.toolkit.cubins and may_serve(cubin, gpu)]
        if not usable:
            raise RefusedError(
                f"{name} has no architecture that serves {gpu} with CUDA {plan.toolkit.release}",
                place=gpu.place,
                hint=f"it takes {listed(_choices(name).values(), 30)}; leave that GPU out with --only",
            )
        planned_capability = planned.image.target.capability if planned.image else None
        as_planned = [cubin for cubin in usable if cubin.capability == planned_capability]
        nearest = max(as_planned or usable)
        chosen.setdefault(nearest, []).append(gpu)
    return dict(sorted(chosen.items()))


def _with_newest_ptx(cubins: Collection[Target]) -> Gencodes:
    newest_ptx = max(cubins)._replace(kind=Kind.PTX)
    return tuple(Gencode.of(target) for target in (*cubins, newest_ptx))


def nearest_kokkos(plan: BuildPlan) -> Gencodes:
    """What Kokkos would build for the plan. A fleet that needs several architectures is refused."""
    chosen = _chosen(plan, "kokkos")
    if len(chosen) > 1:
        lines = [f"split it into {len(chosen)} builds, each in a folder of its own:"]
        for gpus in chosen.values():
            low = min(gpu.capability for gpu in gpus)
            high = max(gpu.capability for gpu in gpus)
            only = f"=={low}" if low == high else f">={low},<={high}"
            lines.append(f"  --only '{only}' for {listed(gpus)}")
        fact = f"Kokkos takes one architecture a build, and this fleet needs {listed(chosen, 30)}"
        raise RefusedError(fact, place=plan.fleet.source, hint="\n".join(lines))
    return _with_newest_ptx(chosen)


def nearest_flash_attention(plan: BuildPlan) -> Gencodes:
    """What flash-attention would build for the plan."""
    return _with_newest_ptx(_chosen(plan, "flash-attn"))
