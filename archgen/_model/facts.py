"""What reading a file gives: plain values that hold for any fleet, with nothing excused or left out."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from archgen._model.code import Cause, Image, Kind, Role, Target, targets_of
from archgen._model.location import Location
from archgen._model.steps import Advice, Remedy
from archgen._model.versions import Capability, Release


class Unread(NamedTuple):
    """Why something that may hold device code was not read."""

    fact: str
    cause: Cause = Cause.DAMAGED
    remedy: Remedy = (Advice.GET_THE_FILE_AGAIN, Advice.IGNORE)


class Obstacle(NamedTuple):
    """Why a file or a unit cannot be edited. The reason completes "left whole, as ..."."""

    reason: str
    until_unpacked: bool = False  # nothing but the package around the file is in the way


class UnitFacts(NamedTuple):
    """One unit. Its names cost a decompression, so they are blank unless the reader was asked for them."""

    number: int  # its place among the file's units
    name: str = ""  # as a report shows it
    identity: str = ""  # a name that survives a rebuild
    source: str = ""
    member: str = ""  # its object, in a static archive
    kernels: tuple[str, ...] = ()  # a few short names, for the first units of a group
    virtuals: tuple[tuple[Target, Capability], ...] = ()  # each cubin, and what it was compiled from


@dataclass(frozen=True, eq=False)
class UnitGroup:
    """Units of one file that every GPU treats alike. A library has thousands of units, and few groups."""

    images: tuple[Image, ...]
    role: Role = Role.PLAIN
    units: tuple[UnitFacts, ...] = ()
    image_bytes: tuple[int, ...] = ()  # for each image, its stored size over all of the units
    has_code: bool = True  # a function or device data, in some image
    empty_images: frozenset[Image] = frozenset()
    obstacle: Obstacle | None = None  # to adding a cubin
    kernels_by_image: dict[Image, list[str]] = field(default_factory=dict)  # only where the rule needs them
    is_ignored: bool = False

    @property
    def cubins(self) -> list[Target]:
        return targets_of(self.images, Kind.CUBIN)

    @property
    def lowest_capability(self) -> Capability | None:
        """PTX counts as cubins do, so that a repair for a newer GPU does not change this."""
        loadable = [image.target for image in self.images if image.target.kind in (Kind.CUBIN, Kind.PTX)]
        return min((target.capability for target in loadable), default=None)

    @property
    def toolkit(self) -> Release | None:
        """Two releases can share a PTX version, so a cubin is the better witness."""
        for image in self.images:
            if image.target.kind is Kind.CUBIN and image.cuda:
                return image.cuda
        return max((image.cuda for image in self.images if image.cuda), default=None)

    def is_empty(self, only: Image | None = None) -> bool:
        return not self.has_code or only in self.empty_images

    def kernels(self, only: Image | None = None) -> list[str]:
        if only is None:
            return next(iter(self.kernels_by_image.values()), [])
        return self.kernels_by_image.get(only, [])


class Kernel(NamedTuple):
    name: str  # mangled
    unit: str
    bytes: dict[Target, int]  # of its machine code
    stub_on: tuple[Target, ...]


class FileKind(Enum):
    LIBRARY = auto()
    PROGRAM = auto()
    LINK_INPUT = auto()  # an object or a static archive
    FAT_BINARY = auto()
    LOOSE_IMAGE = auto()  # a cubin or PTX file
    UNKNOWN = auto()


class NvidiaLibrary(NamedTuple):
    stem: str
    product: str
    use: str  # _catalog/data/libraries.tsv explains the values
    export_prefix: str


class RuntimeCompiler(NamedTuple):
    name: str  # "ptxas" or "NVRTC"
    release: Release


class CompatDriver(NamedTuple):
    """A libcuda from a forward-compatibility package, and the driver branches on which it runs."""

    release: Release
    branches: tuple[int, ...]


class FileFacts(NamedTuple):
    location: Location
    kind: FileKind = FileKind.UNKNOWN
    groups: tuple[UnitGroup, ...] = ()
    unread: tuple[Unread, ...] = ()
    size: int = 0
    cpu: str | None = None
    own_name: str = ""  # by which other files link it
    links: tuple[str, ...] = ()
    opens: tuple[str, ...] = ()  # CUDA libraries that its strings name, which it may open at run time
    calls: tuple[str, ...] = ()  # those functions of the driver and NVRTC that show how it gets its code
    nvidia: NvidiaLibrary | None = None
    nvidia_evidence: str = ""  # what shows that it is that library, beyond its name
    compiler: RuntimeCompiler | None = None
    compat: CompatDriver | None = None
    kernels: tuple[Kernel, ...] = ()  # if the reader was asked for them

    @property
    def has_code(self) -> bool:
        return any(group.has_code and not group.is_ignored for group in self.groups)

    @property
    def libraries(self) -> tuple[str, ...]:
        """The names of those that it links or may open."""
        return self.links + self.opens

    @property
    def loads_modules(self) -> bool:
        """Whether it hands code to the driver by itself."""
        return any(call.startswith("cu") for call in self.calls)

    @property
    def unit_count(self) -> int:
        return sum(len(group.units) for group in self.groups)

    @property
    def code_bytes(self) -> int:
        return sum(sum(group.image_bytes) for group in self.groups)


class Package(NamedTuple):
    name: str
    version: str = ""

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()


class Owner(NamedTuple):
    """The package that a file belongs to. A file that no package lists is a package of its own."""

    package: Package
    installer: str = ""  # the kind of listing that names the file, such as "pip" or "dpkg"
