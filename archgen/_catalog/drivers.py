"""Driver floors, and whether a GPU's driver meets one."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from archgen._base.phrases import listed
from archgen._catalog.architectures import architectures, is_tegra
from archgen._catalog.gpus import find
from archgen._catalog.tables import rows
from archgen._catalog.toolkits import releases
from archgen._model.fleet import Gpu
from archgen._model.versions import Capability, Driver, Release, parse_driver, parse_release

_CONSUMER = ("GeForce", "TITAN")


class Floor(NamedTuple):
    """The least driver for something, and the CUDA level that stands in for it."""

    cuda: Release
    linux: Driver | None  # None: a release newer than the table
    windows: Driver | None = None

    def __str__(self) -> str:
        return f"driver {self.linux}" if self.linux else f"a driver for CUDA {self.cuda}"


def highest(floors: Iterable[Floor | None]) -> Floor | None:
    return max(filter(None, floors), key=floor_order, default=None)


def floor_order(floor: Floor) -> tuple[bool, tuple[int, ...], Release]:
    return floor.linux is None, floor.linux.parts if floor.linux else (), floor.cuda


@cache
def paired_floor(release: Release) -> Floor:
    """The driver that came with a release, which its PTX needs."""
    facts = next((facts for known, facts in releases().items() if known >= release), None)
    if facts is None:
        return Floor(release, None)
    windows = None if facts.windows_driver == "-" else parse_driver(facts.windows_driver)
    return Floor(release, parse_driver(facts.linux_driver), windows)


@cache
def cubin_floor(release: Release) -> Floor:
    """Since CUDA 11, a cubin loads on any driver of its toolkit's major version."""
    same_major = [
        facts for known, facts in releases().items() if Release(release.major, 0) <= known <= release
    ]
    if not same_major:
        return paired_floor(Release(release.major, 0))
    if same_major[-1].cubin_driver == "paired":
        return paired_floor(release)
    return Floor(Release(release.major, 0), parse_driver(same_major[-1].cubin_driver))


@cache
def packing_floor(packing: str) -> Floor:
    """The driver that can unpack `zstd` or `concat` images."""
    level, branch = next(row[1:] for row in rows("packings") if row[0] == packing)
    return Floor(parse_release(level), parse_driver(branch))


def driver_is_known(gpu: Gpu) -> bool:
    """Whether floors can be applied to this GPU at all."""
    if gpu.cuda_compat or not gpu.driver:
        return bool(gpu.cuda_compat)
    return not is_tegra(gpu.capability) or _jetson_level(gpu.driver) is not None


def meets(gpu: Gpu, floor: Floor) -> bool | None:
    """None where driver and floor are both newer than the table."""
    if gpu.cuda_compat and gpu.cuda_compat >= floor.cuda and not compat_obstacle(gpu):
        return True
    return _driver_meets(gpu, floor)


def _driver_meets(gpu: Gpu, floor: Floor) -> bool | None:
    if gpu.driver is None:
        return False
    if is_tegra(gpu.capability):
        level = _jetson_level(gpu.driver)
        return level is not None and level >= floor.cuda
    if floor.linux is None:
        newest = parse_driver(releases()[max(releases())].linux_driver)
        return None if gpu.driver.parts[0] > newest.parts[0] else False
    # Compared only as far as it was written, so a bare branch meets every floor within it.
    have = gpu.driver.parts
    could_be_windows = len(have) == 2 and floor.windows is not None and have >= floor.windows.parts
    return have >= floor.linux.parts[: len(have)] or could_be_windows


def compat_obstacle(gpu: Gpu, branches: Collection[int] | None = None) -> str | None:
    """Why the forward-compatibility package that a row states does nothing for it."""
    release, driver = gpu.cuda_compat, gpu.driver
    if not release or not driver or is_tegra(gpu.capability):
        return None
    if _driver_meets(gpu, paired_floor(release)) is not False:
        return None  # the level is the driver's own
    if is_consumer(gpu):
        return "is for data-centre GPUs only"
    branches = branches or compat_branches().get(release)
    if branches and driver.parts[0] not in branches:
        return f"runs only on driver branches {listed(branches, 20)}"
    return None


@cache
def compat_branches() -> dict[Release, tuple[int, ...]]:
    """Oldest first."""
    return {parse_release(release): tuple(map(int, each.split())) for release, each in rows("compat")}


def is_consumer(gpu: Gpu) -> bool:
    model = find(gpu.name) if gpu.name else None
    return model is not None and model.name.startswith(_CONSUMER)


def first_floor(capability: Capability) -> Floor | None:
    """The oldest driver that knows this architecture: that of the first toolkit which compiled for it."""
    number = f"{capability.major}{capability.minor}"
    first = next((release for release, facts in releases().items() if number in facts.targets.split()), None)
    return None if first is None or is_tegra(capability) else paired_floor(first)


def why_driver_lacks(gpu: Gpu) -> str | None:
    """Why this row's driver cannot run its GPU at all."""
    known, first = architectures().get(gpu.capability), first_floor(gpu.capability)
    if gpu.driver is None or known is None or known.tegra:
        return None
    branch = gpu.driver.parts[0]
    # A Windows version runs a few numbers ahead of its branch.
    if known.last_branch and branch >= known.last_branch + 10:
        return f"{gpu} cannot be on driver {gpu.driver}: its last branch is {known.last_branch}"
    if first and first.linux and branch < first.linux.parts[0]:
        return f"{gpu} is unlikely to be on driver {gpu.driver}, which is older than the GPU"
    return None


def driver_doubts(gpus: Iterable[Gpu]) -> Iterator[str]:
    """What a row says of its driver and cannot be true: a slip that a fleet-wide `driver` makes easy."""
    for gpu in gpus:
        if obstacle := compat_obstacle(gpu):
            yield f"cuda_compat {gpu.cuda_compat} is not counted for {gpu}: it {obstacle}"
        if reason := why_driver_lacks(gpu):
            yield reason


@cache
def _jetson_level(driver: Driver) -> Release | None:
    """Older Jetson drivers have numbers of their own; newer ones share only the desktop's branch."""
    for prefix, level in rows("jetson"):
        if f"{driver}.".startswith(f"{prefix}."):
            return parse_release(level)
    branches = {parse_driver(facts.linux_driver).parts[0]: release for release, facts in releases().items()}
    reached = [release for branch, release in branches.items() if branch <= driver.parts[0]]
    return reached[-1] if reached and reached[-1].major >= 13 else None
