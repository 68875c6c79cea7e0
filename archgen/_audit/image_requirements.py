"""What a container image's environment asks of a host's driver, as NVIDIA's container runtime reads it."""

import operator
import re
from collections.abc import Mapping

from archgen._catalog.architectures import is_tegra
from archgen._catalog.drivers import is_consumer, meets, paired_floor
from archgen._check.rebuilds import newer_drivers
from archgen._model.code import Cause, Outcome
from archgen._model.facts import FileFacts
from archgen._model.findings import Finding
from archgen._model.fleet import Gpu
from archgen._model.location import Location
from archgen._model.steps import Advice, Step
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


def refusal(location: Location, environment: Mapping[str, str], gpu: Gpu) -> Finding | None:
    """The runtime wants one of the alternatives of NVIDIA_REQUIRE_CUDA to hold."""
    alternatives = environment.get("NVIDIA_REQUIRE_CUDA", "").split()
    turned_off = environment.get("NVIDIA_DISABLE_REQUIRE", "").lower() in ("1", "t", "true")
    if not alternatives or turned_off or not gpu.driver or is_tegra(gpu.capability):
        return None
    host = gpu._replace(cuda_compat=None)
    if _is_allowed(alternatives, host):
        return None
    steps: list[Step] = []
    if release := required_release(environment):
        for step, updated in newer_drivers(host, paired_floor(release)):
            if _is_allowed(alternatives, updated._replace(cuda_compat=None)):
                steps.append(step)
    return Finding(
        cause=Cause.IMAGE_REFUSES_DRIVER,
        outcome=Outcome.FAILS,
        file=FileFacts(location),
        gpu=gpu,
        reason=f"requires {alternatives[0]}, so NVIDIA's container runtime refuses driver {gpu.driver}",
        needs=release,
        remedy=(*steps, Advice.USE_AN_OLDER_BASE_IMAGE),
    )


def required_release(environment: Mapping[str, str]) -> Release | None:
    match = re.search(r"cuda>=(\d{1,2})\.(\d{1,2})", environment.get("NVIDIA_REQUIRE_CUDA", ""))
    return Release(int(match[1]), int(match[2])) if match else None


def _is_allowed(alternatives: list[str], gpu: Gpu) -> bool:
    for alternative in alternatives:
        if all(_holds(constraint, gpu) for constraint in alternative.split(",")):
            return True
    return False


def _holds(constraint: str, gpu: Gpu) -> bool:
    match = _CONSTRAINT.fullmatch(constraint)
    if not match or not gpu.driver:
        return False
    subject, comparison, value = match.groups()
    compare = _COMPARISONS[comparison]
    if subject == "brand":
        # Which of the data-centre brands a card reports is not known, but NVIDIA's images list them all.
        return bool(compare(value.lower().startswith(_CONSUMER_BRANDS), is_consumer(gpu)))
    numbers = tuple(map(int, re.findall(r"\d{1,6}", value))) or (0,)
    if subject == "cuda":
        floor = paired_floor(Release(numbers[0], numbers[1] if len(numbers) > 1 else 0))
        branch_is_enough = floor.linux is not None and gpu.driver.parts[0] >= floor.linux.parts[0]
        reaches_it = branch_is_enough or meets(gpu, floor) is not False
        return reaches_it if comparison in (">=", ">", "=") else not reaches_it
    actual = gpu.driver.parts if subject == "driver" else tuple(gpu.capability)
    shared_length = min(len(actual), len(numbers))
    return bool(compare(actual[:shared_length], numbers[:shared_length]))
