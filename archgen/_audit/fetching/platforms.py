"""The Linux host and the Python for which wheels are chosen."""

import re
from typing import NamedTuple

from archgen._base.errors import ArchgenError

NEWEST_GLIBC = 39


class Platform(NamedTuple):
    cpu: str
    python: tuple[int, int]

    @classmethod
    def of(cls, cpu: str, python: str) -> "Platform":
        match = re.fullmatch(r"(3)\.(\d{1,2})(?:\.\d+)?", python.strip())
        if not match:
            raise ArchgenError(
                f"'{python}' is not a Python version", place="--python", hint="write it as 3.12"
            )
        return cls(cpu, (int(match[1]), int(match[2])))

    @property
    def version(self) -> str:
        return "{}.{}".format(*self.python)

    @property
    def tags(self) -> list[str]:
        """The best first."""
        kinds = [
            *(f"manylinux_2_{minor}" for minor in range(NEWEST_GLIBC, 4, -1)),
            "manylinux2014",
            "manylinux2010",
            "manylinux1",
            "linux",
        ]
        return [f"{kind}_{self.cpu}" for kind in kinds]

    @property
    def markers(self) -> dict[str, str]:
        return {
            "os_name": "posix",
            "sys_platform": "linux",
            "platform_system": "Linux",
            "platform_machine": self.cpu,
            "python_version": self.version,
            "python_full_version": f"{self.version}.99",
            "implementation_name": "cpython",
            "platform_python_implementation": "CPython",
        }
