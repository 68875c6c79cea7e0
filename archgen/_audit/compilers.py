"""Compilers that run with a program: whether what they make will load on a row."""

from collections.abc import Iterator

from archgen._audit.notes import Notes
from archgen._binary.python_files import PtxasChoice
from archgen._binary.strings import NVRTC_CUBIN, NVRTC_PTX
from archgen._catalog.drivers import Floor, cubin_floor, paired_floor
from archgen._catalog.libraries import base_name, names_of_library, version_in
from archgen._catalog.toolkits import nearest_toolkit, releases
from archgen._check.packages import Judge, PackageVerdict
from archgen._check.rebuilds import newer_drivers
from archgen._model.code import NATIVE, Cause, Image, Kind, Outcome, Target
from archgen._model.facts import FileFacts
from archgen._model.findings import Finding
from archgen._model.fleet import Gpu
from archgen._model.steps import Advice, InstallRelease, NamePtxas, Step
from archgen._model.versions import Release
from archgen._rule import identities, load

_PACKAGES_OF_COMPILERS = ("nvidia-", "cuda-", "ptxas")


class Compilers:
    """The run-time compilers of one survey. A doubt that is no finding goes into the notes."""

    def __init__(self, judge: Judge, notes: Notes) -> None:
        self._judge = judge
        self._survey = judge.survey
        self._notes = notes
        self._nvrtcs = _releases_of(self._survey.files_in_use, "NVRTC")
        self._choices = {
            self._survey.listed_owners.of([document.location]): document
            for document in self._survey.documents
            if isinstance(document, PtxasChoice)
        }

    def findings(self, package: PackageVerdict) -> Iterator[Finding]:
        files = [verdict.file for verdict in package.verdicts]
        is_only_a_compiler = package.owner.package.name.startswith(_PACKAGES_OF_COMPILERS)
        ptxases = _releases_of(files, "ptxas")
        if ptxases and not is_only_a_compiler:
            yield from self._of_its_own_ptxas(package, ptxases)
            return
        self._note_an_unfit_compiler(package, ptxases or _releases_of(files, "NVRTC"))
        yield from self._of_ptx_from_nvrtc(package)

    def _as_met_by(self, file: FileFacts, row: Gpu) -> Gpu:
        return self._judge.compat_drivers.inside(self._survey.image_of(file.location), row)

    def _of_its_own_ptxas(
        self, package: PackageVerdict, ptxases: list[tuple[Release, FileFacts]]
    ) -> Iterator[Finding]:
        """A package that ships a ptxas has no other way to its kernels."""
        gpu = self._as_met_by(ptxases[0][1], package.gpu)
        choice = self._choices.get(package.owner)
        if choice and (name := choice.name_for(gpu.capability)):
            ptxases = [(release, file) for release, file in ptxases if _program_name(file) == name] or ptxases
        unfit = [(release, file) for release, file in ptxases if not _serves(release, gpu)]
        if not unfit:
            return
        release, file = unfit[-1]
        if len(unfit) < len(ptxases):
            if choice:
                reason = f"may compile at run time with ptxas {release}, {_why_unfit(release, gpu)}"
                remedy = (Advice.UPGRADE_ARCHGEN,)
                yield Finding(
                    Cause.COMPILER_LACKS_GPU, Outcome.UNKNOWN, file, package.gpu, reason, remedy=remedy
                )
            return

        reason = f"compiles at run time with ptxas {release}, {_why_unfit(release, gpu)}"
        variable = f"TRITON_{_program_name(file).upper().replace('-', '_')}_PATH"
        image = self._survey.image_of(file.location)
        if choice and image and variable in self._survey.images[image].environment:
            self._notes.say(f"The image sets {variable}, and the ptxas that it names was not judged.")
            return
        fitting = tuple(known for known in releases() if _serves(known, gpu))
        floor = cubin_floor(release) if _own_target(release, gpu) else None
        steps: list[Step] = _driver_steps(gpu, floor) if floor else []
        if fitting:
            steps.append(
                InstallRelease(gpu.capability, oldest_toolkit=fitting[0], newest_toolkit=fitting[-1])
            )
        if fitting and choice:
            steps.append(NamePtxas(variable, fitting))
        finding = Finding(Cause.COMPILER_LACKS_GPU, Outcome.FAILS, file, package.gpu, reason)
        yield finding._replace(needs=floor.cuda if floor else None, remedy=tuple(steps))

    def _note_an_unfit_compiler(
        self, package: PackageVerdict, compilers: list[tuple[Release, FileFacts]]
    ) -> None:
        """A compiler does not show whether programs ask it for a cubin, or use it at all."""
        if not compilers:
            return
        newest, file = compilers[-1]
        gpu = self._as_met_by(file, package.gpu)
        if file.compiler and not any(_serves(release, gpu) for release, _ in compilers):
            self._notes.say(
                f"{package.owner.package} compiles at run time with {file.compiler.name} {newest},"
                f" {_why_unfit(newest, gpu)}. What uses it there may fail."
            )

    def _of_ptx_from_nvrtc(self, package: PackageVerdict) -> Iterator[Finding]:
        """A package that never asks NVRTC for a cubin hands its PTX to the driver."""
        files = [verdict.file for verdict in package.verdicts if not verdict.unused]
        callers = [file for file in files if NVRTC_PTX in file.calls]
        if not callers or any(
            NVRTC_CUBIN in file.calls or names_of_library("nvJitLink", file.libraries) for file in files
        ):
            return
        name = package.owner.package.name
        caller = callers[0]
        gpu = self._as_met_by(caller, package.gpu)
        installed = self._nvrtc_releases_for(caller)
        if not installed:
            text = "These packages hand NVRTC's PTX to the driver, so NVRTC must be no newer than it"
            self._notes.add(text, name)
        if not installed or any(_ptx_loads(release, gpu) for release in installed):
            return

        release = installed[0]
        finding = Finding(Cause.COMPILER_LACKS_GPU, Outcome.FAILS, caller, package.gpu, reason="")
        steps: list[Step] = []
        if _ptx_loads(release, gpu._replace(driver=None, cuda_compat=None)):
            why = "whose PTX it hands to a driver that is too old for it"
            finding = finding._replace(cause=Cause.PTX_TOO_NEW, needs=release)
            steps += _driver_steps(gpu, paired_floor(release))
        else:
            why = f"which has no target for {gpu.capability}"
        fitting = [known for known in releases() if known.major == release.major and _ptx_loads(known, gpu)]
        if fitting:
            steps.append(InstallRelease(gpu.capability, fitting[0], fitting[-1], product="NVRTC"))
        reason = f"compiles at run time with NVRTC {release}, {why}"
        yield finding._replace(reason=reason, remedy=tuple(steps) or (InstallRelease(gpu.capability),))

    def _nvrtc_releases_for(self, caller: FileFacts) -> list[Release]:
        """The installed NVRTCs that a file could load, oldest first."""
        majors = {
            version[0] for version in map(version_in, names_of_library("nvrtc", caller.libraries)) if version
        }
        image = self._survey.image_of(caller.location)
        return [
            release
            for release, file in self._nvrtcs
            if self._survey.image_of(file.location) == image and (not majors or release.major in majors)
        ]


def _releases_of(files: list[FileFacts], compiler_name: str) -> list[tuple[Release, FileFacts]]:
    """The files that are this compiler, each with its release, oldest first."""
    compilers = []
    for file in files:
        if file.compiler and file.compiler.name == compiler_name:
            compilers.append((file.compiler.release, file))
    return sorted(compilers, key=lambda compiler: compiler[0])


def _program_name(file: FileFacts) -> str:
    return base_name(file.location.path).removesuffix(".exe")


def _driver_steps(gpu: Gpu, floor: Floor) -> list[Step]:
    return [step for step, _ in newer_drivers(gpu, floor)]


def _why_unfit(release: Release, gpu: Gpu) -> str:
    if _own_target(release, gpu):
        return "whose cubins the driver is too old for"
    highest = max(cubin.capability for cubin in nearest_toolkit(release).cubins)
    if gpu.capability > highest:
        return f"which stops at {highest}"
    return f"which has no target for {gpu.capability}"


def _own_target(release: Release, gpu: Gpu) -> Target | None:
    targets = [Target(Kind.CUBIN, capability) for capability in identities(gpu)]
    return next((target for target in targets if target in nearest_toolkit(release).cubins), None)


def _serves(release: Release, gpu: Gpu) -> bool:
    """Programs ask their compiler for the GPU's own target, and not for a compatible one."""
    target = _own_target(release, gpu)
    return target is not None and load([Image(target, release)], gpu).outcome in NATIVE


def _ptx_loads(release: Release, gpu: Gpu) -> bool:
    """Whether the driver can compile even the most portable PTX that this release makes."""
    lowest = min(cubin.capability for cubin in nearest_toolkit(release).cubins)
    return load([Image(Target(Kind.PTX, lowest), release)], gpu).outcome is not Outcome.FAILS
