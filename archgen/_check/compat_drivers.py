"""The driver that a row's GPU meets inside a container image."""

from archgen._binary.survey import Survey
from archgen._catalog.architectures import is_tegra
from archgen._catalog.drivers import compat_obstacle, meets, paired_floor
from archgen._model.facts import CompatDriver
from archgen._model.fleet import Gpu
from archgen._model.location import Location


class CompatDrivers:
    """The forward-compatibility drivers of a survey's images."""

    def __init__(self, survey: Survey) -> None:
        self._by_image: dict[Location | None, list[CompatDriver]] = {}
        for file in survey.files:
            image = survey.image_of(file.location)
            if image and file.compat and "compat" in file.location.path:
                self._by_image.setdefault(image, []).append(file.compat)

    def inside(self, image: Location | None, gpu: Gpu) -> Gpu:
        """The row as it is in a container image, whose compatibility driver is used if it is newer."""
        if not gpu.driver or is_tegra(gpu.capability):
            return gpu
        for release, branches in sorted(self._by_image.get(image, ()), reverse=True):
            floor = paired_floor(release)
            raised = gpu._replace(cuda_compat=release)
            if meets(gpu, floor) is False and not compat_obstacle(raised, branches) and meets(raised, floor):
                return raised
        return gpu
