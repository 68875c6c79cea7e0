"""Resolve and download requirements with pip or uv: wheels only, since building an sdist runs its code."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

from archgen._audit.fetching.locks import is_lock_file, read_lock
from archgen._audit.fetching.platforms import NEWEST_GLIBC, Platform
from archgen._audit.fetching.wanted import Wanted, add_requirement, add_requirements_file, no_wheel
from archgen._base.errors import ArchgenError, CannotTellError
from archgen._base.files import cache_folder, writing
from archgen._base.phrases import shortened
from archgen._base.temporary import scratch_folder
from archgen._binary.archives.walk import Unread
from archgen._check.accepted.entries import package_key, requirement_key
from archgen._model.audit import Package

Tell = Callable[[str], None]

# pip judges markers by the machine that it runs on, and builds a dependency that is given by its address
# whatever --only-binary says. So it is told the platform, and may not start another Python.
_PIP = """
import sys
del sys.path[0]
import platform, runpy
cpu, version = sys.argv.pop(1), sys.argv.pop(1)
platform.machine, platform.python_version = lambda: cpu, lambda: version
platform.python_version_tuple = lambda: tuple(version.split("."))
def refuse_to_build(event, arguments):
    if event == "subprocess.Popen" and sys.executable in str(arguments[1]):
        sys.exit("ERROR: a dependency is source code, and building it would run its code")
sys.addaudithook(refuse_to_build)
runpy.run_module("pip", run_name="__main__")
"""
_SAVED = re.compile(r"(?m)^\s*(?:Saved|File was already downloaded) (.+\.whl)$")
_PROGRESS = re.compile(r"\s*((?:Downloading|Using cached) (?!\S+\.metadata).*)")
_NOT_FOUND = re.compile(
    r"No matching distribution found for ([\w.-]+)|you require ([\w.-]+)\S*, we can conclude"
)
_CONFLICT = re.compile(r"The conflict is caused by:\n((?: +\S.*\n)+)\s*To fix")
_UNREACHABLE = re.compile(
    r"(?i)NewConnectionError|Max retries|Failed to fetch|dns error|timed out|No space left"
)


def fetch_wheels(
    requirements: Sequence[str], files: Sequence[str], platform: Platform, tell: Tell
) -> tuple[list[str], list[tuple[Package, Unread]]]:
    """The paths to audit, and what has no wheel."""
    loose = Wanted([], [], [])
    for line in requirements:
        add_requirement(loose, line, platform)
    for path in (each for each in files if not is_lock_file(each)):
        add_requirements_file(loose, path, platform)
    lists = [loose, *(read_lock(each, platform) for each in files if is_lock_file(each))]
    paths = [path for wanted in lists for path in _fetch(wanted, platform, tell)]
    return list(dict.fromkeys(paths)), [each for wanted in lists for each in wanted.unfetched]


def _fetch(wanted: Wanted, platform: Platform, tell: Tell) -> list[str]:
    """One package without a wheel fails a whole resolution, so it is set aside and the rest tried again."""
    while wanted.lines:
        tell(f"fetching wheels for Python {platform.version} on {platform.cpu}")
        paths, said = (_with_pip if _prefers_pip() else _with_uv)(wanted, platform, tell)
        if paths is not None:
            return paths
        last_words = shortened(" ".join(said.split("ERROR: ")[-1].split()), 300)
        missing = {
            package_key(name)
            for match in _NOT_FOUND.finditer(" ".join(said.split()))
            for name in match.groups()
            if name
        }
        if conflict := _CONFLICT.search(said):
            demands = shortened("; ".join(map(str.strip, conflict[1].splitlines())), 400)
            raise ArchgenError(
                f"the requirements conflict: {demands}",
                hint="change one of them, or audit each by itself",
            )
        if _UNREACHABLE.search(said) or (wanted.is_complete and not missing):
            raise CannotTellError(
                f"the wheels could not be fetched: {last_words}",
                hint="check the network, and the configuration of pip or uv",
            )
        rest = [line for line in wanted.lines if requirement_key(line) not in missing]
        why = f"there is no wheel of it for Python {platform.version} on {platform.cpu}"
        wanted.unfetched.extend(no_wheel(name, why) for name in sorted(missing))
        if rest == wanted.lines:
            if wanted.is_complete:
                return []
            wanted.unfetched.append(no_wheel("the set of dependencies", last_words))
        wanted = wanted._replace(lines=rest, is_complete=wanted.is_complete or rest == wanted.lines)
    return []


def _prefers_pip() -> bool:
    if find_spec("pip") and (sys.platform == "linux" or not shutil.which("uv")):
        return True
    if not shutil.which("uv"):
        raise CannotTellError(
            "neither pip nor uv is installed", hint="install one, or give the wheels themselves"
        )
    return False


def _with_pip(wanted: Wanted, platform: Platform, tell: Tell) -> tuple[list[str] | None, str]:
    folder = cache_folder("wheels")
    command = [
        *(sys.executable, "-uc", _PIP, platform.cpu, platform.markers["python_full_version"]),
        *("download", "--dest", folder, "--progress-bar=off", "--disable-pip-version-check", "--no-input"),
        *(f"--python-version={platform.version}", *(f"--platform={tag}" for tag in platform.tags)),
    ]
    code, said = _run(command, wanted, tell, PIP_QUIET="0", PIP_NO_BINARY=":none:")
    return None if code else [
        os.path.join(folder, os.path.basename(each)) for each in _SAVED.findall(said)
    ], said


def _with_uv(wanted: Wanted, platform: Platform, tell: Tell) -> tuple[list[str] | None, str]:
    """uv cannot download without unpacking. It keeps each wheel in its own cache."""
    folder = tempfile.mkdtemp(dir=scratch_folder())
    command = [
        *("uv", "pip", "install", "--target", folder, "--python", sys.executable, "--color=never"),
        *(
            f"--python-version={platform.version}",
            f"--python-platform={platform.cpu}-manylinux_2_{NEWEST_GLIBC}",
        ),
    ]
    code, said = _run(command, wanted, tell)
    return None if code else [folder], said


def _run(command: list[str], wanted: Wanted, tell: Tell, **variables: str) -> tuple[int, str]:
    listing = Path(scratch_folder(), "requirements.txt")
    with writing(str(listing)):
        listing.write_text(
            "".join(f"{line}\n" for line in (*wanted.options, *wanted.lines)), encoding="utf-8"
        )
    command += ("--only-binary=:all:", "-r", str(listing), *["--no-deps"] * wanted.is_complete)
    lines = []
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | variables,
        text=True,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            lines.append(line)
            if progress := _PROGRESS.match(line):
                tell("  " + re.sub(r"\S+/", "", progress[1]))
    return process.returncode, "".join(lines)
