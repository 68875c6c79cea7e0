"""The stack as a whole: what no single file's device code shows."""

from collections.abc import Collection, Iterator, Sequence

from archgen._audit.evidence import MATHS_BITCODE, Compiler, File
from archgen._audit.installed import Installed
from archgen._base.phrases import listed
from archgen._catalog.libraries import base_name, vendor_library, version_in
from archgen._catalog.toolkits import nearest_toolkit, releases
from archgen._model.code import NATIVE, Cause, Image, Kind, Outcome, Target
from archgen._model.findings import Finding
from archgen._model.fleet import Gpu
from archgen._model.location import Location
from archgen._rule import identities, load
from archgen._rule.hosts import runs_on

_VERSIONED = ("cudart", "cublas", "cublasLt", "cudnn")


def uses_cuda(file: File) -> bool:
    names = (vendor_library(name) for name in (*file.links, *file.loads))
    return bool(
        file.judgement.has_code
        or file.compiler
        or MATHS_BITCODE in file.loads
        or any(each and each.use != "tool" for each in names)
    )


def wrong_cpu(installed: Installed) -> Iterator[Finding]:
    gpu, built = installed.gpu, [file for file in installed.files if file.judgement.cpu]
    if built and not any(runs_on(file.judgement.cpu, gpu) for file in built):
        cpus = listed(file.judgement.cpu for file in built)
        reason = f"is built for {cpus}, and these hosts are {gpu.cpu}"
        remedy = f"install a build for {gpu.cpu} there, and audit each build for its own rows with --cpu"
        yield Finding(Cause.WRONG_CPU, Outcome.FAILS, built[0].location, gpu, reason, remedy)


class InstalledLibraries:
    """The major versions of the CUDA runtime, cuBLAS and cuDNN in each image, and outside all images."""

    def __init__(self, files: Sequence[File], images: Collection[Location]) -> None:
        self._images = images
        self._majors: dict[tuple[Location | None, str], set[int]] = {}
        for file in files:
            if version := _versioned(file.own_name or base_name(file.location.path)):
                self._majors.setdefault((self.image_of(file.location), version[0]), set()).add(version[1])

    def image_of(self, location: Location) -> Location | None:
        around = (Location(location.parts[:end]) for end in range(len(location.parts) - 1, 0, -1))
        return next((each for each in around if each in self._images), None)

    def lacks(self, file: File) -> Iterator[tuple[str, str]]:
        """Each version that a file needs and that is absent, with those that are there instead."""
        wanted: dict[str, set[int]] = {}
        for stem, major in filter(None, map(_versioned, (*file.links, *file.loads))):
            wanted.setdefault(stem, set()).add(major)
        for stem, majors in wanted.items():
            there = self._majors.get((self.image_of(file.location), stem))
            if there and not there & majors and (library := vendor_library(f"lib{stem}.so")):
                yield f"version {max(majors)} of {library.product}", listed(sorted(there))

    def missing(self, installed: Installed) -> Iterator[Finding]:
        for file in installed.files:
            verdict = installed.verdicts.get(file.location)
            for needed, have in self.lacks(file) if verdict and not verdict.passed_over else ():
                reason = f"needs {needed}, and only {have} is installed"
                remedy = f"install {needed} too, or a build of the package for {have}"
                yield Finding(
                    Cause.MISSING_LIBRARY, Outcome.FAILS, file.location, installed.gpu, reason, remedy
                )


def unfit_compilers(installed: Installed) -> Iterator[Finding]:
    """Of several in one package, as Triton has, one that serves the GPU is enough."""
    gpu = installed.gpu
    own = {
        file.compiler: file for file in installed.files if file.compiler and runs_on(file.judgement.cpu, gpu)
    }
    if not own or any(_serves(compiler, gpu) for compiler in own):
        return
    compiler = max(own, key=lambda each: each.release)
    fitting = [release for release in releases() if _serves(Compiler("", release), gpu)]
    known = sorted(each.capability for each in nearest_toolkit(compiler.release).cubins)
    if _target_for(compiler, gpu):
        why = f"whose cubins driver {gpu.driver} cannot load"
    elif gpu.capability > known[-1]:
        why = f"which stops at {known[-1]}"
    else:
        why = f"which has no target for {gpu.capability}"
    reason = f"compiles at run time with {compiler.name} {compiler.release}, {why}"
    remedy = (
        f"install a release that comes with CUDA {fitting[0]} to {fitting[-1]}"
        if fitting
        else "update the driver"
    )
    yield Finding(Cause.COMPILER_LACKS_GPU, Outcome.FAILS, own[compiler].location, gpu, reason, remedy)


def _target_for(compiler: Compiler, gpu: Gpu) -> Target | None:
    own = (Target(Kind.CUBIN, capability) for capability in identities(gpu))
    return next((each for each in own if each in nearest_toolkit(compiler.release).cubins), None)


def _serves(compiler: Compiler, gpu: Gpu) -> bool:
    """Programs ask it for the GPU's own target, and not for a compatible one."""
    target = _target_for(compiler, gpu)
    return target is not None and load([Image(target, compiler.release)], gpu).outcome in NATIVE


def _versioned(name: str) -> tuple[str, int] | None:
    library, version = vendor_library(name), version_in(name)
    return (library.stem, version[0]) if library and version and library.stem in _VERSIONED else None
