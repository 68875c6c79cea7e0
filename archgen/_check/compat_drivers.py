"""The driver that a row's GPU meets inside a container image."""

from typing import NamedTuple

from archgen._binary.compat import driver_named_by
from archgen._binary.survey import Survey
from archgen._catalog.architectures import is_tegra
from archgen._catalog.drivers import Floor, compat_obstacle, is_consumer, meets, paired_floor
from archgen._check.rebuilds import newer_drivers
from archgen._model.code import Cause, Outcome
from archgen._model.facts import FileFacts
from archgen._model.findings import Finding
from archgen._model.fleet import Gpu
from archgen._model.location import Location
from archgen._model.steps import Advice, Step
from archgen._model.versions import Driver, Release


class _ImageDriver(NamedTuple):
    version: Driver
    release: Release
    branches: tuple[int, ...]  # empty if it has no note that lists them

    def replaces_that_of(self, gpu: Gpu) -> bool:
        """As NVIDIA's container toolkit decides it, which never asks what kind of GPU the host has."""
        if not gpu.driver or is_tegra(gpu.capability):
            return False
        host = gpu.driver.parts
        if not self.branches:
            return self.version.parts[0] > host[0]
        return host[0] in self.branches and self.version.parts[: len(host)] > host

    def obstacle_on(self, gpu: Gpu) -> str | None:
        """Why CUDA would not start with it. The reason completes "it ..."."""
        if not self.replaces_that_of(gpu):
            return None
        if is_consumer(gpu):
            return "is for data-centre GPUs only, so CUDA fails with error 804"
        return compat_obstacle(gpu._replace(cuda_compat=self.release), self.branches)


class CompatDrivers:
    """The forward-compatibility drivers of a survey's images."""

    def __init__(self, survey: Survey) -> None:
        images_by_driver = {
            location.inside(image.compat_driver): location
            for location, image in survey.images.items()
            if image.compat_driver
        }
        self._by_image: dict[Location | None, _ImageDriver] = {}
        for file in survey.files:
            if not file.compat or file.location not in images_by_driver:
                continue
            if version := driver_named_by(file.location.path):
                self._by_image[images_by_driver[file.location]] = _ImageDriver(version, *file.compat)

    def inside(self, image: Location | None, gpu: Gpu) -> Gpu:
        """The row as it is in a container image, whose compatibility driver is used if it is newer."""
        driver = self._by_image.get(image)
        if driver is None or not driver.replaces_that_of(gpu) or driver.obstacle_on(gpu):
            return gpu
        floor = paired_floor(driver.release)
        raised = gpu._replace(cuda_compat=driver.release)
        return raised if meets(gpu, floor) is False and meets(raised, floor) else gpu

    def failure(self, image: Location, gpu: Gpu) -> Finding | None:
        """The finding for an image whose driver takes the place of the host's, and cannot run there."""
        driver = self._by_image.get(image)
        obstacle = driver.obstacle_on(gpu) if driver else None
        if driver is None or obstacle is None:
            return None
        reason = (
            f"has the forward-compatibility driver {driver.version},"
            f" which takes the place of driver {gpu.driver} and {obstacle}"
        )
        return Finding(
            cause=Cause.IMAGE_REFUSES_DRIVER,
            outcome=Outcome.FAILS,
            file=FileFacts(image),
            gpu=gpu,
            reason=reason,
            needs=driver.release,
            remedy=(*_driver_updates(driver, gpu), Advice.USE_AN_OLDER_BASE_IMAGE),
        )


def _driver_updates(driver: _ImageDriver, gpu: Gpu) -> list[Step]:
    """The least update after which the image's driver is left unused."""
    for floor in (paired_floor(driver.release), Floor(driver.release, driver.version)):
        for step, updated in newer_drivers(gpu, floor):
            if updated.driver and not driver.replaces_that_of(updated):
                return [step]
    return []
