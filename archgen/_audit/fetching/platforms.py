"""The hosts for which wheels are chosen: their CPU, operating system and Python."""

import platform
import re
import sys
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from packaging import tags
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename

from archgen._base.errors import ArchgenError
from archgen._catalog.architectures import is_tegra
from archgen._model.fleet import CPUS, Gpu

SYSTEMS = ("linux", "windows")
NEWEST_GLIBC_MINOR = 39  # wheels that need a glibc newer than 2.39 are not chosen
_OLD_MANYLINUX_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
_WINDOWS_CPUS = {"x86_64": "AMD64", "aarch64": "ARM64"}
_NEWEST_PATCH = 99
# From here on, each Linux branch is a multiple of five. Windows counts on from it: 580.88, then 581.57.
_FIRST_REGULAR_BRANCH = 420


class PythonVersion(NamedTuple):
    """A version of CPython."""

    major: int
    minor: int
    patch: int
    is_patch_stated: bool = True

    @classmethod
    def of(cls, text: str | None) -> "PythonVersion":
        """Read the text of --python. None means archgen's own Python, and "3.12" the newest 3.12."""
        if text is None:
            return cls(*sys.version_info[:3], is_patch_stated=False)
        match = re.fullmatch(r"3\.([0-9]{1,2})(?:\.([0-9]{1,2}))?", text.strip())
        if not match:
            hint = "write it as 3.12 or 3.12.4"
            raise ArchgenError(f"'{text}' is not a Python version", place="--python", hint=hint)
        patch = int(match[2] or _NEWEST_PATCH)
        return cls(major=3, minor=int(match[1]), patch=patch, is_patch_stated=bool(match[2]))

    @property
    def short(self) -> str:
        return f"{self.major}.{self.minor}"

    @property
    def full(self) -> str:
        return f"{self.short}.{self.patch}"

    def fitted_to(self, allowed: SpecifierSet) -> "PythonVersion | None":
        """This version if it is allowed. If its patch was only assumed, the newest allowed one will do."""
        patches = [self.patch]
        if not self.is_patch_stated:
            patches += range(_NEWEST_PATCH, -1, -1)
        versions = (self._replace(patch=patch) for patch in patches)
        return next((version for version in versions if version.full in allowed), None)

    def __str__(self) -> str:
        return self.full if self.is_patch_stated else self.short


class Platform(NamedTuple):
    """All that an installer asks about a host."""

    cpu: str
    python: PythonVersion
    system: str = "linux"  # one of SYSTEMS
    is_tegra: bool = False  # packages recognise a Jetson by the name of its kernel

    def __str__(self) -> str:
        host = f"{self.cpu} Windows" if self.system == "windows" else self.cpu
        return f"Python {self.python} on {host}"

    @property
    def tags(self) -> list[str]:
        """The platform tags of the wheels that the host can install, the most preferred first."""
        if self.system == "windows":
            return [f"win_{_WINDOWS_CPUS[self.cpu].lower()}"]
        kinds = []
        for minor in range(NEWEST_GLIBC_MINOR, 4, -1):
            kinds.append(f"manylinux_2_{minor}")
            if minor in _OLD_MANYLINUX_NAMES:
                kinds.append(_OLD_MANYLINUX_NAMES[minor])
        return [f"{kind}_{self.cpu}" for kind in (*kinds, "linux")]

    @property
    def markers(self) -> dict[str, str]:
        """A value for every environment marker, so that none comes from the machine that archgen runs on."""
        markers = {
            "python_version": self.python.short,
            "python_full_version": self.python.full,
            "implementation_name": "cpython",
            "implementation_version": self.python.full,
            "platform_python_implementation": "CPython",
            "platform_version": "",
        }
        if self.system == "windows":
            return markers | {
                "os_name": "nt",
                "sys_platform": "win32",
                "platform_system": "Windows",
                "platform_machine": _WINDOWS_CPUS[self.cpu],
                "platform_release": "10",
            }
        return markers | {
            "os_name": "posix",
            "sys_platform": "linux",
            "platform_system": "Linux",
            "platform_machine": self.cpu,
            "platform_release": "5.15.0-tegra" if self.is_tegra else "6.8.0",
        }

    def best_wheel(self, file_names: Iterable[str]) -> str | None:
        """The name of the wheel that an installer prefers, or None if none of them fits."""
        ranks = _tag_ranks(self)
        candidates = []
        for file_name in file_names:
            _, _, build, wheel_tags = parse_wheel_filename(file_name)
            candidates += [(-ranks[tag], build, file_name) for tag in wheel_tags if tag in ranks]
        return max(candidates)[-1] if candidates else None


@cache
def _tag_ranks(host: Platform) -> dict[tags.Tag, int]:
    """A rank for each wheel tag that the host supports. The lowest is the most preferred."""
    version = (host.python.major, host.python.minor)
    interpreter = f"cp{host.python.major}{host.python.minor}"
    supported_tags = (
        *tags.cpython_tags(version, [interpreter], host.tags),
        *tags.compatible_tags(version, interpreter, host.tags),
    )
    return {tag: rank for rank, tag in enumerate(supported_tags)}


def local_cpu() -> str:
    """This machine's CPU, or x86-64 if no GPU host has such a CPU."""
    return platform.machine() if platform.machine() in CPUS else CPUS[0]


def possible_systems(gpu: Gpu) -> tuple[str, ...]:
    """The operating systems whose drivers are numbered like this row's. With no sign of Windows, Linux."""
    if gpu.driver is None or is_tegra(gpu.capability):
        return ("linux",)
    branch, *minor_parts = gpu.driver.parts
    # A Windows version has exactly two digits after its one point.
    if len(minor_parts) > 1 or any(part > 99 for part in minor_parts):
        return ("linux",)
    if branch >= _FIRST_REGULAR_BRANCH and branch % 5:
        return ("windows",)
    return SYSTEMS if minor_parts else ("linux",)
