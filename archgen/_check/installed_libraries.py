"""Which major versions of CUDA's libraries are installed, and which a file lacks."""

from archgen._binary.survey import Survey
from archgen._catalog.libraries import base_name, nvidia_library_named, version_in
from archgen._model.facts import FileFacts, NvidiaLibrary
from archgen._model.location import Location
from archgen._model.steps import MissingLibrary

# Not TensorRT and the like, which are linked by plug-ins that a package can do without.
_VERSIONED = (
    "cudart",
    "cublas",
    "cublasLt",
    "cudnn",
    "cufft",
    "curand",
    "cusolver",
    "cusparse",
    "nvJitLink",
    "nvrtc",
)
_NEEDED_IF_NAMED = (
    "cudart",
    "cublas",
    "cublasLt",
    "cudnn",
)  # a file may name the others, and never open them


class InstalledLibraries:
    """Each container image has its own, and all that lies outside images shares one set."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._majors: dict[tuple[Location | None, NvidiaLibrary], set[int]] = {}
        for file in survey.files_in_use:
            if "/stubs/" in file.location.path:
                continue  # a stub serves only the linker
            if versioned := _versioned(file.own_name or base_name(file.location.path)):
                library, major = versioned
                self._majors.setdefault((survey.image_of(file.location), library), set()).add(major)

    def missing_for(self, file: FileFacts) -> list[MissingLibrary]:
        """Each library that the file needs, and of which only other major versions are installed.

        An image has nothing of its host's, so there a linked library also counts if no version is installed.
        """
        image = self._survey.image_of(file.location)
        linked = {library for library, _ in filter(None, map(_versioned, file.links))}
        wanted: dict[NvidiaLibrary, set[int]] = {}
        for library, major in filter(None, map(_versioned, file.libraries)):
            if library in linked or library.stem in _NEEDED_IF_NAMED:
                wanted.setdefault(library, set()).add(major)
        missing = []
        for library, majors in wanted.items():
            installed = self._majors.get((image, library), set())
            is_expected_here = bool(installed) or (image is not None and library in linked)
            if is_expected_here and installed.isdisjoint(majors):
                missing.append(MissingLibrary(library.product, max(majors), tuple(sorted(installed))))
        return missing


def _versioned(name: str) -> tuple[NvidiaLibrary, int] | None:
    library = nvidia_library_named(name)
    version = version_in(name)
    return (library, version[0]) if library and version and library.stem in _VERSIONED else None
