"""Device code: what it is compiled for, and what loading it comes to."""

import re
from collections.abc import Iterable
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from archgen._model.versions import Capability, Release


class Kind(IntEnum):
    CUBIN = 0
    PTX = 1
    LTO = 2
    TILE = 3
    UNKNOWN = 4


_PREFIXES = ("sm", "compute", "lto", "tile", "unknown")


class Target(NamedTuple):
    """`sm_90a` or `compute_120`. Sorts as output is ordered: cubins ascending, then PTX."""

    kind: Kind
    capability: Capability
    suffix: str = ""  # "a": this capability alone; "f": its family

    @property
    def number(self) -> str:
        return f"{self.capability.major}{self.capability.minor}{self.suffix}"

    def __str__(self) -> str:
        return f"{_PREFIXES[self.kind]}_{self.number}"


def numbered_target(kind: Kind, number: str) -> Target:
    """The target of a number that is known to be well formed, such as `90a`."""
    digits = re.sub("[af]$", "", number)
    return Target(kind, Capability(*divmod(int(digits), 10)), number[len(digits) :])


class Gencode(NamedTuple):
    """One `-gencode`: the code to emit, and the virtual architecture it is compiled from."""

    code: Target
    virtual: Target

    @classmethod
    def of(cls, code: Target) -> "Gencode":
        return cls(code, code._replace(kind=Kind.PTX))

    def __str__(self) -> str:
        return f"arch={self.virtual},code={self.code}"

    @property
    def flag(self) -> str:
        return f"-gencode={self}"


class Image(NamedTuple):
    """All that the driver looks at when it chooses an image, whether built or only planned."""

    target: Target
    cuda: Release | None = None  # the toolkit that wrote it, where that was looked up
    zstd: bool = False
    grouped: bool = False  # a member of an `nvcc --concat` group


def targets_of(images: Iterable[Image], kind: Kind | None = None) -> list[Target]:
    """In order, each once."""
    return sorted({image.target for image in images if kind in (None, image.target.kind)})


class Outcome(str, Enum):
    """What loading comes to on one GPU, best first."""

    EXACT = "exact"
    COMPATIBLE = "compatible"
    PARTIAL = "partial"
    UNKNOWN = "unknown"
    JIT = "jit"
    FAILS = "fails"

    def __str__(self) -> str:
        return self.value


NATIVE = (Outcome.EXACT, Outcome.COMPATIBLE)


def badness(outcome: Outcome) -> int:
    return list(Outcome).index(outcome)


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    """The worst outcome; of none at all, nothing is known."""
    return max(set(outcomes), key=badness, default=Outcome.UNKNOWN)


class Cause(str, Enum):
    """Why something does not pass. The values are the codes that users store, so they never change."""

    NONE = ""
    NEEDS_JIT = "needs-jit"
    NO_IMAGE = "no-image"
    LTO_ONLY = "lto-only"
    EMPTIED = "emptied"
    CUDA_TOO_NEW = "cuda-too-new"
    PTX_TOO_NEW = "ptx-too-new"
    ZSTD_TOO_NEW = "zstd-too-new"
    CONCAT_TOO_NEW = "concat-too-new"
    RUNTIME_TOO_NEW = "runtime-too-new"
    WRONG_CPU = "wrong-cpu"
    MISSING_TARGET = "missing-target"
    EXTRA_TARGET = "extra-target"
    UNKNOWN_DRIVER = "unknown-driver"
    UNKNOWN_IMAGE = "unknown-image"
    UNLINKED_LTO = "unlinked-lto"
    MIXED_TOOLKITS = "mixed-toolkits"
    DAMAGED = "damaged"
    NOT_READ = "not-read"
    NO_DEVICE_CODE = "no-device-code"
    DRIVER_LACKS_GPU = "driver-lacks-gpu"
    MISSING_LIBRARY = "missing-library"
    COMPILER_LACKS_GPU = "compiler-lacks-gpu"
    IMAGE_REFUSES_DRIVER = "image-refuses-driver"
    NO_WHEEL = "no-wheel"
    MISSING_FILE = "missing-file"
    OVERWRITTEN = "overwritten"

    def __str__(self) -> str:
        return self.value


NOTHING_FITS = (Cause.NO_IMAGE, Cause.LTO_ONLY, Cause.EMPTIED)
OLD_DRIVER = (
    Cause.CUDA_TOO_NEW,
    Cause.PTX_TOO_NEW,
    Cause.ZSTD_TOO_NEW,
    Cause.CONCAT_TOO_NEW,
    Cause.RUNTIME_TOO_NEW,
)
OFF_PLAN = (Cause.MISSING_TARGET, Cause.EXTRA_TARGET)
CURED_BY_COMPILING = (Cause.NEEDS_JIT, Cause.PTX_TOO_NEW)


class Role(Enum):
    """What a unit is to the file that holds it."""

    PLAIN = auto()
    RELOCATABLE = auto()  # -rdc code, as it was before the device link
    LINK = auto()  # what the device link made of it
    EMBEDDED = auto()  # outside the fat binary sections: the library loads it by itself
    TEXT = auto()  # PTX kept as a string, which the program hands to the driver


OUTSIDE_SECTIONS = (Role.EMBEDDED, Role.TEXT)


class Load(NamedTuple):
    """The rule's answer. On a failure, `image` is the one that the driver tries and rejects, if any."""

    outcome: Outcome
    image: Image | None
    reason: str
    cause: Cause = Cause.NONE

    def chose(self, kind: Kind) -> bool:
        return self.image is not None and self.image.target.kind is kind
