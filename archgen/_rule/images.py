"""Which of these images does this GPU, on its driver, load, and why?"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from archgen._catalog.architectures import architectures, is_tegra, renamings
from archgen._catalog.drivers import (
    Floor,
    compat_obstacle,
    cubin_floor,
    driver_is_known,
    meets,
    packing_floor,
    paired_floor,
)
from archgen._model.code import Cause, Image, Kind, Load, Outcome, Target
from archgen._model.fleet import Gpu
from archgen._model.versions import Capability

_SPECIFICITY = {"": 0, "f": 1, "a": 2}


class Demand(NamedTuple):
    """A property of some code that needs a recent enough driver."""

    what: str  # completes "sm_90 is ..."
    floor: Floor
    cause: Cause  # of the failure on an older driver


def load(images: Sequence[Image], gpu: Gpu, *, by_linker: bool = False) -> Load:
    """What the GPU's driver does with one unit that holds these images.

    `by_linker` is for relocatable code that the driver must link at load, as its linker chooses otherwise.
    """
    fitting = [image for image in images if fits(image.target, gpu)]
    # A driver that predates concat groups does not look inside them.
    visible = [image for image in fitting if not image.grouped or not _is_below(gpu, packing_floor("concat"))]
    # The driver commits to its first choice: if that is too new for it, it tries no other.
    preference = _linkers_preference if by_linker else _loaders_preference
    chosen = max(visible or fitting, key=preference, default=None)
    is_native = chosen is not None and chosen.target.kind is Kind.CUBIN
    if not is_native and (reason := _why_unknown(images)):
        return Load(Outcome.UNKNOWN, None, reason, Cause.UNKNOWN_IMAGE)
    if chosen is None:
        reason, cause = _why_none_fits(images, gpu)
        return Load(Outcome.FAILS, None, reason, cause)

    target = chosen.target
    for demand in demands(chosen):
        if refusal := unmet(target, demand, gpu):
            return refusal._replace(image=chosen)
    if not is_native:
        reason = f"no cubin fits, so the driver compiles {target} at start-up"
        if any(image.target.kind is Kind.CUBIN for image in visible):
            reason = f"the driver links it at load, and then compiles {target} rather than take a lower cubin"
        return Load(Outcome.JIT, chosen, reason, Cause.NEEDS_JIT)
    if target.capability in identities(gpu):
        return Load(Outcome.EXACT, chosen, f"{target} is built for {target.capability}")
    reason = f"{target} runs on {gpu.capability}, but newer instructions go unused"
    return Load(Outcome.COMPATIBLE, chosen, reason)


def unmet(subject: object, demand: Demand, gpu: Gpu) -> Load | None:
    """The rule's answer if the GPU's driver may not meet the demand; None if it does, or is not known."""
    if not driver_is_known(gpu):
        return None
    met = meets(gpu, demand.floor)
    if met:
        return None
    driver = " with ".join(_driver_words(gpu))
    reason = f"{subject} is {demand.what}, which needs {demand.floor} or later; this GPU has {driver}"
    if met is None:
        reason += ", whose CUDA level only cuda_compat can tell"
        return Load(Outcome.UNKNOWN, None, reason, Cause.UNKNOWN_DRIVER)
    return Load(Outcome.FAILS, None, reason, demand.cause)


def fits(target: Target, gpu: Gpu) -> bool:
    """Whether the hardware can run code for this target, driver floors aside."""
    if target.kind not in (Kind.CUBIN, Kind.PTX):
        return False
    built_for = target.capability
    gpu_capabilities = identities(gpu)
    if built_for in gpu_capabilities:
        return True
    if target.kind is Kind.PTX and not target.suffix:
        return built_for < max(gpu_capabilities)
    if target.suffix == "a" or _stands_alone(built_for, gpu) or _stands_alone(gpu.capability, gpu):
        return False
    return built_for.major == gpu.capability.major and built_for < gpu.capability


def _stands_alone(capability: Capability, gpu: Gpu) -> bool:
    """Whether the GPU's driver keeps this capability's cubins apart from the rest of its major version."""
    if not is_tegra(capability):
        return False
    joins_desktop = architectures()[capability].joins_desktop
    return joins_desktop is None or not meets(gpu, paired_floor(joins_desktop))


def identities(gpu: Gpu) -> tuple[Capability, ...]:
    """The capabilities that a GPU counts as.

    A renumbered chip has the number that its driver gives it, or both numbers if the driver is not known.
    """
    renaming = renamings().get(gpu.capability)
    if renaming is None:
        return (gpu.capability,)
    if not driver_is_known(gpu):
        return (renaming.old, renaming.new)
    if meets(gpu, cubin_floor(renaming.release)):
        return (renaming.new,)
    return (renaming.old,)


def demands(image: Image) -> list[Demand]:
    """What an image asks of the driver, highest first."""
    image_demands = []
    if image.cuda and image.target.kind is Kind.CUBIN:
        image_demands.append(Demand(f"from CUDA {image.cuda}", cubin_floor(image.cuda), Cause.CUDA_TOO_NEW))
    if image.cuda and image.target.kind is Kind.PTX:
        image_demands.append(
            Demand(f"PTX from CUDA {image.cuda}", paired_floor(image.cuda), Cause.PTX_TOO_NEW)
        )
    if image.zstd:
        image_demands.append(Demand("compressed with zstd", packing_floor("zstd"), Cause.ZSTD_TOO_NEW))
    if image.grouped:
        image_demands.append(Demand("in a concat group", packing_floor("concat"), Cause.CONCAT_TOO_NEW))
    return sorted(image_demands, key=lambda demand: demand.floor.cuda, reverse=True)


def _loaders_preference(image: Image) -> tuple[bool, Capability, int]:
    """The loader prefers a cubin to PTX, then the highest capability, then the most specific suffix."""
    target = image.target
    return target.kind is Kind.CUBIN, target.capability, _SPECIFICITY[target.suffix]


def _linkers_preference(image: Image) -> tuple[Capability, bool, int]:
    """The linker prefers the highest capability, then a cubin to PTX, then the most specific suffix."""
    target = image.target
    return target.capability, target.kind is Kind.CUBIN, _SPECIFICITY[target.suffix]


def _is_below(gpu: Gpu, floor: Floor) -> bool:
    """Whether the GPU's driver is known, and is not known to meet the floor."""
    return driver_is_known(gpu) and not meets(gpu, floor)


def _driver_words(gpu: Gpu) -> Iterable[str]:
    if gpu.driver:
        yield f"driver {gpu.driver}"
    if gpu.cuda_compat:
        if obstacle := compat_obstacle(gpu):
            yield f"cuda_compat {gpu.cuda_compat}, which {obstacle}"
        else:
            yield f"cuda_compat {gpu.cuda_compat}"


def _why_unknown(images: Sequence[Image]) -> str | None:
    """Why the outcome cannot be told when no cubin fits, or None if it can."""
    kinds = {image.target.kind for image in images}
    if Kind.UNKNOWN in kinds:
        return "no cubin fits, and there is an image of a kind that archgen does not know"
    if Kind.TILE in kinds and Kind.PTX not in kinds:
        return "no cubin fits, and whether the driver can compile the Tile IR is not known"
    return None


def _why_none_fits(images: Sequence[Image], gpu: Gpu) -> tuple[str, Cause]:
    if not images:
        return "it holds no image: it was pruned for GPUs that could not load it", Cause.EMPTIED
    if all(image.target.kind is Kind.LTO for image in images):
        return "it holds only LTO-IR, which the driver does not load", Cause.LTO_ONLY
    tegra = ", a Tegra part that needs a cubin of its own" if is_tegra(gpu.capability) else ""
    return f"no cubin or PTX fits {gpu.capability}{tegra}", Cause.NO_IMAGE
