"""What a container image's environment asks of a host's driver, as NVIDIA's container runtime reads it."""

import operator
import re
from collections.abc import Mapping

from archgen._binary.compat import release_of_driver
from archgen._binary.survey import Survey
from archgen._catalog.architectures import is_tegra
from archgen._catalog.drivers import Floor, highest, is_consumer, meets, paired_floor
from archgen._check.rebuilds import newer_drivers
from archgen._model.code import Cause, Outcome
from archgen._model.facts import FileFacts
from archgen._model.findings import Finding
from archgen._model.fleet import Gpu
from archgen._model.location import Location
from archgen._model.steps import Advice, Step
from archgen._model.versions import Release, parse_driver
from archgen._rule.hosts import runs_on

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
_TRUE = ("1", "t", "T", "true", "True", "TRUE")
_LEAST_RELEASE = re.compile(r"(?i)cuda>=(\d{1,2})(?:\.(\d{1,2}))?")
_LEAST_DRIVER = re.compile(r"(?i)driver>=([1-9]\d\d(?:\.\d{1,3}){0,2})\b")


def refusal(location: Location, environment: Mapping[str, str], gpu: Gpu) -> Finding | None:
    """Every requirement must be met, and any one of its alternatives meets it."""
    if not gpu.driver or is_tegra(gpu.capability):
        return None
    requirements = _requirements(environment)
    unmet = _unmet(requirements, gpu)
    if not unmet:
        return None
    steps: list[Step] = []
    if floor := _floor_named_in(unmet):
        for step, updated in newer_drivers(gpu._replace(cuda_compat=None), floor):
            if not _unmet(requirements, updated):
                steps.append(step)
    reason = (
        f"requires {unmet[0].split()[0]}, so NVIDIA's container runtime refuses driver {gpu.driver}"
        " in legacy mode, which was the default before toolkit 1.18"
    )
    return Finding(
        cause=Cause.IMAGE_REFUSES_DRIVER,
        outcome=Outcome.FAILS,
        file=FileFacts(location),
        gpu=gpu,
        reason=reason,
        needs=required_release(environment),
        remedy=(*steps, Advice.USE_AN_OLDER_BASE_IMAGE),
    )


def required_release(environment: Mapping[str, str]) -> Release | None:
    return _release_named_in(_requirements(environment))


def is_of_another_platform(survey: Survey, location: Location, gpu: Gpu) -> bool:
    """Whether a file is in an image that a row's hosts would not pull, as one beside it is for their CPU."""
    image = survey.image_of(location)
    if image is None or len(image.parts) == 1 or runs_on(survey.images[image].cpu, gpu):
        return False
    cpus_beside = [other.cpu for at, other in survey.images.items() if at.parts[:-1] == image.parts[:-1]]
    return any(runs_on(cpu, gpu) for cpu in cpus_beside)


def _requirements(environment: Mapping[str, str]) -> list[str]:
    if environment.get("NVIDIA_DISABLE_REQUIRE") in _TRUE:
        return []
    requirements = [
        value
        for name, value in environment.items()
        if name.startswith("NVIDIA_REQUIRE_") and not name.startswith("NVIDIA_REQUIRE_JETPACK")
    ]
    version = re.match(r"v?(\d+)(?:\.(\d+))?", environment.get("CUDA_VERSION", ""))
    if version and not environment.get("NVIDIA_REQUIRE_CUDA"):
        requirements.append(f"cuda>={version[1]}.{version[2] or 0}")
    return [requirement for requirement in requirements if requirement.strip()]


def _release_named_in(requirements: list[str]) -> Release | None:
    matches = (_LEAST_RELEASE.search(requirement) for requirement in requirements)
    return max((Release(int(match[1]), int(match[2] or 0)) for match in matches if match), default=None)


def _floor_named_in(requirements: list[str]) -> Floor | None:
    release = _release_named_in(requirements)
    floors = [paired_floor(release)] if release else []
    for requirement in requirements:
        if match := _LEAST_DRIVER.match(requirement):
            driver = parse_driver(match[1])
            floors.append(Floor(release_of_driver(driver), driver))
    return highest(floors)


def _unmet(requirements: list[str], gpu: Gpu) -> list[str]:
    host = gpu._replace(cuda_compat=None)  # the runtime asks the host's driver, and no other
    return [requirement for requirement in requirements if not _is_met(requirement, host)]


def _is_met(requirement: str, gpu: Gpu) -> bool:
    for alternative in requirement.split():
        if all(_holds(constraint, gpu) for constraint in alternative.split(",") if constraint):
            return True
    return False


def _holds(constraint: str, gpu: Gpu) -> bool:
    match = _CONSTRAINT.fullmatch(constraint.lower())
    if not match or not gpu.driver:
        return False
    subject, comparison, value = match.groups()
    compare = _COMPARISONS[comparison]
    if subject == "brand":
        # Which of the data-centre brands a card reports is not known, but NVIDIA's images list them all.
        return bool(compare(value.startswith(_CONSUMER_BRANDS), is_consumer(gpu)))
    numbers = (*map(int, re.findall(r"\d{1,6}", value)), 0, 0, 0)
    if subject == "cuda":
        return bool(compare(_order_of_cuda_level(gpu, Release(*numbers[:2])), 0))
    actual = gpu.driver.parts if subject == "driver" else tuple(gpu.capability)
    return bool(compare(actual, numbers[: len(actual)]))


def _order_of_cuda_level(gpu: Gpu, release: Release) -> int:
    """-1, 0 or 1, as the CUDA level of the GPU's driver is below, at or above a release."""
    if not _reaches(gpu, release):
        return -1
    return 1 if _reaches(gpu, Release(release.major, release.minor + 1)) else 0


def _reaches(gpu: Gpu, release: Release) -> bool:
    floor = paired_floor(release)
    if gpu.driver and floor.linux and gpu.driver.parts[0] >= floor.linux.parts[0]:
        return True  # a whole branch reports one level
    return meets(gpu, floor) is not False
