"""The audit of one GPU row."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from archgen._audit.causes import package_reports
from archgen._audit.container import refusal, required_release
from archgen._audit.installed import Installed
from archgen._audit.notes import Notes
from archgen._audit.owners import Owner
from archgen._audit.stack import unfit_compilers, wrong_cpu
from archgen._audit.survey import Survey
from archgen._binary.archives.walk import Unread
from archgen._catalog.drivers import Floor, first_floor, highest, paired_floor, why_driver_lacks
from archgen._catalog.libraries import base_name
from archgen._check.accepted import Accepted
from archgen._check.siblings import verdicts_on
from archgen._model.audit import GpuAudit, Package, PackageReport
from archgen._model.code import Cause, Outcome, worst
from archgen._model.findings import FOR_AUDIT, Finding
from archgen._model.fleet import Gpu, Policy
from archgen._model.location import Location
from archgen._rule.hosts import runs_on


class Judge(NamedTuple):
    policy: Policy
    accepted: Accepted
    notes: Notes

    def row(
        self,
        gpu: Gpu,
        inside: dict[Location | None, Gpu],
        survey: Survey,
        unfetched: Sequence[tuple[Package, Unread]],
    ) -> GpuAudit:
        """`inside` has the row as it is in each image that brings a compat driver."""
        packages = list(_installed(gpu, inside, survey))
        reports = [
            *self._of_the_host(gpu, survey),
            *(
                each
                for some in packages
                for each in package_reports(
                    some, list(self._of_the_stack(some, survey)), self.policy, self.accepted
                )
            ),
        ]
        for package, why in unfetched:
            finding = Finding(
                why.cause, Outcome.UNKNOWN, Location.of(package.name), gpu, why.fact, why.remedy
            )
            reports += self._reports(package, finding)
        required = (
            required_release(image.environment) for image in survey.images.values() if runs_on(image.cpu, gpu)
        )
        floors = [*(each.floor() for each in packages), *(paired_floor(each) for each in required if each)]
        least = highest([*floors, first_floor(gpu.capability)]) if any(floors) else None
        outcome, ok = worst(each.outcome for each in reports), all(each.ok for each in reports)
        driver = gpu.driver and str(gpu.driver)
        return GpuAudit(
            gpu.name, gpu.capability, driver, outcome, ok, _floor_text(least), tuple(reports), gpu
        )

    def _of_the_host(self, gpu: Gpu, survey: Survey) -> Iterator[PackageReport]:
        if reason := why_driver_lacks(gpu):
            remedy = "correct the row's `driver` in the fleet file, or install one that knows the GPU"
            finding = Finding(
                Cause.DRIVER_LACKS_GPU,
                Outcome.FAILS,
                Location.of(""),
                gpu,
                f"cannot run the GPU: {reason}",
                remedy,
            )
            yield from self._reports(Package("the NVIDIA driver"), finding)
        for location, image in survey.images.items():
            for finding in refusal(location, image.environment, gpu) if runs_on(image.cpu, gpu) else ():
                yield from self._reports(Package("the image"), finding)

    def _reports(self, package: Package, finding: Finding) -> Iterator[PackageReport]:
        return package_reports(
            Installed(Owner(package), finding.gpu, (), {}), [finding], self.policy, self.accepted
        )

    def _of_the_stack(self, installed: Installed, survey: Survey) -> Iterator[Finding]:
        self.notes.of_package(installed)
        yield from wrong_cpu(installed)
        for finding in survey.shelf.missing(installed):
            if survey.shelf.image_of(finding.location):
                yield finding
            else:
                self.notes.instead_of(installed, finding, "The hosts may have it.")
        for finding in unfit_compilers(installed):
            # A program can have NVRTC make PTX for the driver; one that ships its own ptxas has no other way.
            if base_name(finding.location.path).startswith(
                "ptxas"
            ) and not installed.owner.package.name.startswith(("nvidia-", "cuda-", "ptxas")):
                yield finding
            else:
                self.notes.instead_of(installed, finding, "What uses it there may fail.")


def _installed(gpu: Gpu, inside: dict[Location | None, Gpu], survey: Survey) -> Iterator[Installed]:
    """Other people's packages first, the largest leading; then NVIDIA's."""
    # Files that no package lists are taken together, as one may be another's sibling or optional part.
    loose = [file for owner, files in survey.packages.items() if not owner.kind for file in files]
    stranded = {file.location for file in survey.files if any(survey.shelf.lacks(file))}
    found = []
    for owner, files in survey.packages.items():
        judged = [
            file.judgement._replace(
                verdicts={gpu: file.judgement.verdicts[row]} if row in file.judgement.verdicts else {}
            )
            for file in (files if owner.kind else loose)
            for row in [inside.get(survey.shelf.image_of(file.location), gpu)]
        ]
        verdicts, own = verdicts_on(gpu, judged, FOR_AUDIT, stranded), {file.location for file in files}
        own_verdicts = {location: verdict for location, verdict in verdicts.items() if location in own}
        found.append(Installed(owner, gpu, files, own_verdicts))
    return iter(
        sorted(
            found,
            key=lambda each: (
                each.is_nvidia_s,
                -sum(file.code_bytes for file in each.files),
                each.owner,
            ),
        )
    )


def _floor_text(floor: Floor | None) -> str | None:
    return floor and str(floor.linux or f"for CUDA {floor.cuda}")
