"""Public wheels, fetched once into a folder."""

import subprocess
import sys

LINUX = (
    *(f"manylinux_2_{minor}_x86_64" for minor in range(39, 11, -1)),
    "manylinux2014_x86_64",
    "manylinux2010_x86_64",
)


def fetch(folder, requirement, platforms=LINUX):
    pattern = requirement.replace("-", "_").replace("==", "-") + "-*.whl"
    if not any(folder.glob(pattern)):
        options = [
            "--no-deps",
            "--only-binary=:all:",
            "--python-version=3.11",
            *(f"--platform={tag}" for tag in platforms),
        ]
        subprocess.run(
            [sys.executable, "-m", "pip", "download", "-q", *options, "-d", folder, requirement], check=True
        )
    return next(folder.glob(pattern))
