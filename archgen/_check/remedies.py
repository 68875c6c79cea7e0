"""What cures a finding. A remedy is a claim, so each is first tried on the rule."""

from collections.abc import Iterator
from typing import NamedTuple

from archgen._base.phrases import listed
from archgen._catalog.architectures import architectures, is_tegra
from archgen._catalog.drivers import Floor, compat_branches, compat_obstacle, highest, why_driver_lacks
from archgen._catalog.toolkits import known_toolkit, nearest_toolkit, releases
from archgen._model.code import (
    CURED_BY_COMPILING,
    NATIVE,
    OLD_DRIVER,
    Cause,
    Gencode,
    Image,
    Kind,
    Load,
    Role,
    Target,
    targets_of,
)
from archgen._model.fleet import Gpu, Policy, accepts
from archgen._model.versions import Release
from archgen._plan.advice import release_spans
from archgen._plan.from_ptx import cubin_from, releases_that_compile
from archgen._plan.targets import FEATURES, best_cubin
from archgen._rule import demands, identities, load
from archgen._rule.images import Demand, unmet

REPAIR = "run `archgen repair`, which needs no source"
_WITHOUT_A_CURE = {
    Cause.UNKNOWN_DRIVER: "state the driver's CUDA level as cuda_compat",
    Cause.UNLINKED_LTO: "check the file that the device link (-dlto) makes of it",
    Cause.EMPTIED: "install the file again as it was before it was pruned",
}


class Case(NamedTuple):
    """A unit that a GPU does not take, and all that a remedy may depend on."""

    images: tuple[Image, ...]
    gpu: Gpu
    policy: Policy
    answer: Load
    toolkit: Release | None = None  # that built it
    role: Role = Role.PLAIN
    editable: bool = False  # `repair` could grow it
    product: str = ""  # of NVIDIA's, which nobody else can rebuild


class Cure(NamedTuple):
    """A step, and the images and the GPU as they would be after it."""

    text: str
    images: tuple[Image, ...]
    gpu: Gpu


def remedy(case: Case) -> str:
    if case.answer.cause in _WITHOUT_A_CURE:
        return _WITHOUT_A_CURE[case.answer.cause]
    steps = [cure.text for cure in cures(case)]
    if case.product:
        steps.insert(0, f"install a release of {case.product} that supports {case.gpu} on its driver")
    elif only_for := _is_only_for(case):
        steps.append(
            f"it is written for {listed(only_for)} alone: leave other GPUs out with --only, or --accept it"
        )
    return "; or ".join(steps) or f"no known toolkit serves {case.gpu} on its driver; see `archgen plan`"


def cures(case: Case) -> list[Cure]:
    chosen = case.answer.image
    floor = highest(demand.floor for demand in demands(chosen)) if chosen else None
    drivers = newer_drivers(case.gpu, floor) if floor and case.answer.cause in OLD_DRIVER else ()
    offered = (
        *(() if case.product else _rebuilds(case)),
        *_repairs(case),
        *(Cure(text, case.images, gpu) for text, gpu in drivers),
    )
    return [cure for cure in offered if accepts(case.policy, load(cure.images, cure.gpu).outcome)]


def runtime_remedy(demand: Demand, gpu: Gpu) -> str:
    steps = [text for text, after in newer_drivers(gpu, demand.floor) if not unmet("", demand, after)]
    older = {release: release < demand.floor.cuda for release in serving_releases(gpu)}
    if any(older.values()):
        steps.append(f"use a build made with {release_spans(older)}")
    return "; or ".join(steps) or f"no known toolkit serves {gpu} on its driver; see `archgen plan`"


def serving_releases(gpu: Gpu) -> list[Release]:
    """Those that can build native code for the GPU on its driver."""
    return [release for release in releases() if _native(release, gpu, "")]


def newer_drivers(gpu: Gpu, floor: Floor) -> Iterator[tuple[str, Gpu]]:
    """The ways to raise a row to a floor, and the row as each leaves it."""
    if is_tegra(gpu.capability) or floor.linux is None:
        what = "JetPack" if is_tegra(gpu.capability) else "the driver"
        yield f"update {what} to one for CUDA {floor.cuda}", gpu._replace(cuda_compat=floor.cuda, driver=None)
        return
    known, updated = architectures().get(gpu.capability), gpu._replace(driver=floor.linux)
    if not why_driver_lacks(updated):
        yield f"update the driver to {floor.linux} or later", updated
    if gpu.driver and known and not known.last_branch:
        rows = (gpu._replace(cuda_compat=release) for release in compat_branches() if release >= floor.cuda)
        if row := next((row for row in rows if not compat_obstacle(row)), None):
            yield f"install the forward-compatibility package and state `cuda_compat: {row.cuda_compat}`", row


def _repairs(case: Case) -> Iterator[Cure]:
    ptx = case.answer.image
    if case.editable and not case.product and ptx and case.answer.cause in CURED_BY_COMPILING:
        for release in releases_that_compile(ptx, case.gpu)[:1]:
            if cubin := cubin_from(ptx, case.gpu, known_toolkit(release)):
                yield Cure(REPAIR, (*case.images, cubin), case.gpu)


def _rebuilds(case: Case) -> Iterator[Cure]:
    gpu, cause = case.gpu, case.answer.cause
    if cause in (Cause.ZSTD_TOO_NEW, Cause.CONCAT_TOO_NEW):
        how = (
            "with --compress-mode=speed, which uses LZ4"
            if cause is Cause.ZSTD_TOO_NEW
            else "without --concat"
        )
        plain = {"zstd" if cause is Cause.ZSTD_TOO_NEW else "grouped": False}
        cure = Cure(f"rebuild {how}", tuple(image._replace(**plain) for image in case.images), gpu)  # type: ignore[arg-type]
        if load(cure.images, gpu).outcome in NATIVE:
            yield cure
            return
    if _is_only_for(case):
        return
    suffix, own = _suffix_to_keep(case), case.toolkit
    targets = {release: _native(release, gpu, suffix) for release in releases()}
    if own and (target := _native(own, gpu, suffix)):
        text, kept, release = f"add {Gencode.of(target).flag}", case.images, own
    elif any(targets.values()):
        target = max(
            filter(None, targets.values()), key=lambda each: (each.capability in identities(gpu), each)
        )
        serving = {release: each == target for release, each in targets.items()}
        text, kept = f"build with {release_spans(serving)}, and {Gencode.of(target).flag}", ()
        release = max(release for release in serving if serving[release])
    else:
        return
    # The new cubin is packed as the others are.
    packed = any(image.zstd for image in case.images if image.target.kind is Kind.CUBIN)
    if packed and load([Image(target, release, zstd=True)], gpu).outcome not in NATIVE:
        text += " --compress-mode=speed"
    if case.role in (Role.RELOCATABLE, Role.LINK):
        text += ", for the compile and the device link"
    others = tuple(image for image in kept if image.target != target)
    yield Cure(text, (*others, Image(target, release)), gpu)


def _native(release: Release, gpu: Gpu, suffix: str) -> Target | None:
    """The cubin with which this release serves the GPU on its driver."""
    target = best_cubin(gpu, nearest_toolkit(release), Policy(features=FEATURES[suffix]))
    serves = target and target.suffix == suffix and load([Image(target, release)], gpu).outcome in NATIVE
    return target if serves else None


def _suffix_to_keep(case: Case) -> str:
    """Code for sm_100a may need its features on 10.3 too."""
    family = [each for each in targets_of(case.images) if each.capability.major == case.gpu.capability.major]
    cubins = [each for each in family if each.kind is Kind.CUBIN] or family
    return cubins[-1].suffix if cubins and all(each.suffix for each in cubins) else ""


def _is_only_for(case: Case) -> list[str]:
    """A source with only `a` or `f` targets of other generations is not likely to compile for this one."""
    cubins = targets_of(case.images, Kind.CUBIN)
    foreign = all(each.suffix and each.capability.major != case.gpu.capability.major for each in cubins)
    return [str(each.capability) for each in cubins] if foreign and not case.answer.image else []
