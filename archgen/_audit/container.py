"""What an image asks of a host's driver, and the forward-compatibility driver that it may bring."""

import operator
import re
from collections.abc import Iterable, Iterator, Mapping

from archgen._audit.evidence import File
from archgen._catalog.architectures import is_tegra
from archgen._catalog.drivers import compat_obstacle, is_consumer, meets, paired_floor
from archgen._check.remedies import newer_drivers
from archgen._model.code import Cause, Outcome
from archgen._model.findings import Finding
from archgen._model.fleet import Gpu
from archgen._model.location import Location
from archgen._model.versions import Release

_CONSTRAINT = re.compile(r"(cuda|driver|arch|brand)(>=|<=|!=|=|>|<)([\w.]+)")
_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
    "!=": operator.ne,
}
_CONSUMER_BRANDS = ("geforce", "titan")


def refusal(location: Location, environment: Mapping[str, str], gpu: Gpu) -> Iterator[Finding]:
    """NVIDIA's container runtime wants one of the alternatives of NVIDIA_REQUIRE_CUDA to hold."""
    alternatives = environment.get("NVIDIA_REQUIRE_CUDA", "").split()
    turned_off = environment.get("NVIDIA_DISABLE_REQUIRE", "").lower() in ("1", "t", "true")
    if not alternatives or turned_off or not gpu.driver or is_tegra(gpu.capability):
        return
    host = gpu._replace(cuda_compat=None)
    if not _is_allowed(alternatives, host):
        release = required_release(environment)
        raised = newer_drivers(host, paired_floor(release)) if release else ()
        steps = [
            text for text, after in raised if _is_allowed(alternatives, after._replace(cuda_compat=None))
        ]
        reason = f"requires {alternatives[0]}, so NVIDIA's container runtime refuses driver {gpu.driver}"
        remedy = "; or ".join([*steps, "start from a base image of an older CUDA release"])
        yield Finding(Cause.IMAGE_REFUSES_DRIVER, Outcome.FAILS, location, gpu, reason, remedy, needs=release)


def required_release(environment: Mapping[str, str]) -> Release | None:
    match = re.search(r"cuda>=(\d{1,2})\.(\d{1,2})", environment.get("NVIDIA_REQUIRE_CUDA", ""))
    return Release(int(match[1]), int(match[2])) if match else None


def with_compat(gpu: Gpu, files: Iterable[File]) -> Gpu:
    """The row as it is inside an image with these files, whose compat driver is preferred if it is newer."""
    found = (file.compat for file in files if file.compat and "compat" in file.location.path)
    for release, branches in sorted(found, reverse=True):
        raised = gpu._replace(cuda_compat=release)
        helps = gpu.driver and not is_tegra(gpu.capability) and meets(gpu, paired_floor(release)) is False
        if helps and not compat_obstacle(raised, branches) and meets(raised, paired_floor(release)):
            return raised
    return gpu


def _is_allowed(alternatives: list[str], gpu: Gpu) -> bool:
    return any(all(_holds(each, gpu) for each in alternative.split(",")) for alternative in alternatives)


def _holds(constraint: str, gpu: Gpu) -> bool:
    match = _CONSTRAINT.fullmatch(constraint)
    if not match or not gpu.driver:
        return False
    subject, compare, value = match[1], _COMPARISONS[match[2]], match[3]
    if subject == "brand":
        # Which of the data-centre brands a card reports is not known, but NVIDIA's images list them all.
        return bool(compare(value.lower().startswith(_CONSUMER_BRANDS), is_consumer(gpu)))
    numbers = tuple(map(int, re.findall(r"\d{1,6}", value))) or (0,)
    if subject == "cuda":
        floor = paired_floor(Release(*(*numbers, 0)[:2]))
        branch_is_enough = floor.linux and gpu.driver.parts[0] >= floor.linux.parts[0]
        return bool(branch_is_enough or meets(gpu, floor) is not False) == (match[2] in (">=", ">", "="))
    own = gpu.driver.parts if subject == "driver" else tuple(gpu.capability)
    shared = min(len(own), len(numbers))
    return bool(compare(own[:shared], numbers[:shared]))
