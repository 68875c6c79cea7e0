"""The cubin that a toolkit's ptxas would make of some PTX, for one GPU."""

from functools import cache

from archgen._catalog.toolkits import known_toolkit, releases
from archgen._model.code import NATIVE, Image
from archgen._model.fleet import Gpu, Policy
from archgen._model.plan import Toolkit
from archgen._model.versions import Release
from archgen._plan.targets import FEATURES, best_cubin
from archgen._rule import load


def cubin_from(ptx: Image, gpu: Gpu, toolkit: Toolkit) -> Image | None:
    """The cubin that the toolkit would compile from this PTX for this GPU.

    The answer is None unless the toolkit can read the PTX, has a target for the GPU, and makes a cubin that
    the GPU's driver loads.
    """
    policy = Policy(features=FEATURES[ptx.target.suffix], baseline=ptx.target.capability)
    target = best_cubin(gpu, toolkit, policy)
    if target is None or target.suffix != ptx.target.suffix:
        return None
    if ptx.cuda and ptx.cuda > toolkit.release:
        return None
    cubin = Image(target, toolkit.release)
    return cubin if load([cubin], gpu).outcome in NATIVE else None


@cache
def releases_that_compile(ptx: Image, gpu: Gpu) -> list[Release]:
    """The known releases for which `cubin_from` gives a cubin, oldest first."""
    return [release for release in releases() if cubin_from(ptx, gpu, known_toolkit(release))]
