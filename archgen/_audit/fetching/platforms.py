"""The Linux host and the Python for which wheels are chosen."""

import re
from typing import NamedTuple

from archgen._base.errors import ArchgenError

NEWEST_GLIBC_MINOR = 39  # wheels that need a glibc newer than 2.39 are not chosen


class Platform(NamedTuple):
    """A Linux host's CPU, and the version of CPython on it."""

    cpu: str
    python: tuple[int, int]

    @classmethod
    def of(cls, cpu: str, python: str) -> "Platform":
        """Make a platform from the text of --python, such as "3.12". A patch number is ignored."""
        match = re.fullmatch(r"(3)\.(\d{1,2})(?:\.\d+)?", python.strip())
        if not match:
            raise ArchgenError(
                f"'{python}' is not a Python version", place="--python", hint="write it as 3.12"
            )
        return cls(cpu=cpu, python=(int(match[1]), int(match[2])))

    @property
    def version(self) -> str:
        """The Python version, as in "3.12"."""
        major, minor = self.python
        return f"{major}.{minor}"

    @property
    def tags(self) -> list[str]:
        """The platform tags of the wheels that the host can install, the most preferred first."""
        kinds = [
            *(f"manylinux_2_{minor}" for minor in range(NEWEST_GLIBC_MINOR, 4, -1)),
            "manylinux2014",
            "manylinux2010",
            "manylinux1",
            "linux",
        ]
        return [f"{kind}_{self.cpu}" for kind in kinds]

    @property
    def markers(self) -> dict[str, str]:
        """The values against which environment markers are evaluated."""
        return {
            "os_name": "posix",
            "sys_platform": "linux",
            "platform_system": "Linux",
            "platform_machine": self.cpu,
            "python_version": self.version,
            "python_full_version": f"{self.version}.99",  # the newest patch release is assumed
            "implementation_name": "cpython",
            "platform_python_implementation": "CPython",
        }
