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
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from archgen._audit.fetching.locks import is_lock_file, read_lock
from archgen._audit.fetching.platforms import NEWEST_GLIBC_MINOR, Platform
from archgen._audit.fetching.requirements import RequirementSet, add_requirement, add_requirements_file
from archgen._base.errors import ArchgenError, CannotTellError
from archgen._base.files import cache_folder, writing
from archgen._base.phrases import shortened
from archgen._base.temporary import scratch_folder
from archgen._model.facts import Package, Unread

Tell = Callable[[str], None]  # shows the user a line of progress

# pip evaluates markers for the machine that it runs on, and builds a dependency that is given by its URL
# whatever --only-binary says. So this script runs pip with the `platform` module reporting the CPU and the
# Python version in its first two arguments, and stops pip if it starts another Python, as a build does.
_PIP_SCRIPT = """
import sys
del sys.path[0]  # import nothing from the current folder
import platform, runpy
cpu = sys.argv.pop(1)
version = sys.argv.pop(1)
platform.machine = lambda: cpu
platform.python_version = lambda: version
platform.python_version_tuple = lambda: tuple(version.split("."))
def refuse_to_build(event, arguments):
    if event == "subprocess.Popen" and sys.executable in str(arguments[1]):
        sys.exit("ERROR: a dependency is source code, and building it would run its code")
sys.addaudithook(refuse_to_build)
runpy.run_module("pip", run_name="__main__")
"""

# Patterns in the output of pip and uv.
_SAVED = re.compile(r"(?m)^\s*(?:Saved|File was already downloaded) (.+\.whl)$")
_PROGRESS = re.compile(r"\s*((?:Downloading|Using cached) (?!\S+\.metadata).*)")
_NOT_FOUND = re.compile(
    r"No matching distribution found for ([\w.-]+)|you require ([\w.-]+)\S*, we can conclude"
)
_CONFLICT = re.compile(r"The conflict is caused by:\n((?: +\S.*\n)+)\s*To fix")
_UNREACHABLE = re.compile(
    r"(?i)NewConnectionError|Max retries|Failed to fetch|dns error|timed out|No space left"
)


class _Download(NamedTuple):
    """The result of one run of pip or uv."""

    paths: list[str] | None  # None if the tool failed
    output: str


def fetch_wheels(
    requirements: Sequence[str], files: Sequence[str], platform: Platform, tell: Tell
) -> tuple[list[str], list[tuple[Package, Unread]]]:
    """Download wheels, and return the paths to audit and the packages that have no wheel.

    The requirements and the requirements files are resolved together. Each lock file is fetched by itself.
    """
    unlocked = RequirementSet()
    for line in requirements:
        add_requirement(unlocked, line, platform)
    for path in files:
        if not is_lock_file(path):
            add_requirements_file(unlocked, path, platform)
    locked = [read_lock(path, platform) for path in files if is_lock_file(path)]

    paths = []
    unfetched = []
    for requirement_set in (unlocked, *locked):
        paths += _fetch(requirement_set, platform, tell)
        unfetched += requirement_set.unfetched
    return list(dict.fromkeys(paths)), unfetched


def _fetch(requirements: RequirementSet, platform: Platform, tell: Tell) -> list[str]:
    """Download what can be downloaded, and return its paths.

    One package without a wheel fails a whole resolution, so such a package is set aside in `requirements`,
    and the others are tried again.
    """
    while requirements.lines:
        tell(f"fetching wheels for Python {platform.version} on {platform.cpu}")
        download_with_tool = _download_with_pip if _prefers_pip() else _download_with_uv
        paths, output = download_with_tool(requirements, platform, tell)
        if paths is not None:
            return paths

        if conflict := _CONFLICT.search(output):
            demands = shortened("; ".join(line.strip() for line in conflict[1].splitlines()), 400)
            raise ArchgenError(
                f"the requirements conflict: {demands}",
                hint="change one of them, or audit each by itself",
            )
        last_error = shortened(" ".join(output.split("ERROR: ")[-1].split()), 300)
        missing_names = _names_not_found(output)
        if _UNREACHABLE.search(output) or not (missing_names or requirements.follow_dependencies):
            raise CannotTellError(
                f"the wheels could not be fetched: {last_error}",
                hint="check the network, and the configuration of pip or uv",
            )

        for name in sorted(missing_names):
            why = f"there is no wheel of it for Python {platform.version} on {platform.cpu}"
            requirements.set_aside(name, why)
        remaining_lines = [line for line in requirements.lines if _package_name(line) not in missing_names]
        if remaining_lines != requirements.lines:
            requirements.lines = remaining_lines
        elif requirements.follow_dependencies:
            # None of the named packages is missing, so a dependency failed. Try again without dependencies.
            requirements.set_aside("the set of dependencies", last_error)
            requirements.follow_dependencies = False
        else:
            break
    return []


def _names_not_found(output: str) -> set[str]:
    """The canonical names of the packages for which pip or uv found no wheel."""
    unwrapped_output = " ".join(output.split())
    return {canonicalize_name(match[1] or match[2]) for match in _NOT_FOUND.finditer(unwrapped_output)}


def _package_name(line: str) -> str | None:
    """The canonical name of the package that a line asks for, or None for a bare path or URL."""
    without_marker = line.partition(";")[0]
    try:
        return canonicalize_name(Requirement(without_marker).name)
    except InvalidRequirement:
        return None


def _prefers_pip() -> bool:
    """Whether to use pip and not uv. On Linux pip is the first choice, and elsewhere uv is."""
    has_pip = find_spec("pip") is not None
    has_uv = shutil.which("uv") is not None
    if not has_pip and not has_uv:
        raise CannotTellError(
            "neither pip nor uv is installed", hint="install one, or give the wheels themselves"
        )
    return has_pip if sys.platform == "linux" else not has_uv


def _download_with_pip(requirements: RequirementSet, platform: Platform, tell: Tell) -> _Download:
    folder = cache_folder("wheels")
    command = [sys.executable, "-uc", _PIP_SCRIPT, platform.cpu, platform.markers["python_full_version"]]
    command += ["download", "--dest", folder]
    command += ["--progress-bar=off", "--disable-pip-version-check", "--no-input"]
    command.append(f"--python-version={platform.version}")
    command += [f"--platform={tag}" for tag in platform.tags]
    exit_code, output = _run(command, requirements, tell, PIP_QUIET="0", PIP_NO_BINARY=":none:")
    if exit_code:
        return _Download(paths=None, output=output)
    paths = [os.path.join(folder, os.path.basename(saved_path)) for saved_path in _SAVED.findall(output)]
    return _Download(paths=paths, output=output)


def _download_with_uv(requirements: RequirementSet, platform: Platform, tell: Tell) -> _Download:
    """uv cannot download without unpacking, so it installs into a temporary folder. It caches each wheel."""
    folder = tempfile.mkdtemp(dir=scratch_folder())
    command = ["uv", "pip", "install", "--target", folder, "--python", sys.executable, "--color=never"]
    command.append(f"--python-version={platform.version}")
    command.append(f"--python-platform={platform.cpu}-manylinux_2_{NEWEST_GLIBC_MINOR}")
    exit_code, output = _run(command, requirements, tell)
    return _Download(paths=None if exit_code else [folder], output=output)


def _run(command: list[str], requirements: RequirementSet, tell: Tell, **variables: str) -> tuple[int, str]:
    """Run pip or uv on the requirements with these environment variables. Return its exit code and output."""
    requirements_file = Path(scratch_folder(), "requirements.txt")
    text = "".join(f"{line}\n" for line in (*requirements.options, *requirements.lines))
    with writing(str(requirements_file)):
        requirements_file.write_text(text, encoding="utf-8")
    command = [*command, "--only-binary=:all:", "-r", str(requirements_file)]
    if not requirements.follow_dependencies:
        command.append("--no-deps")
    output_lines = []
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
            output_lines.append(line)
            if progress := _PROGRESS.match(line):
                without_folders = re.sub(r"\S+/", "", progress[1])
                tell(f"  {without_folders}")
    return process.returncode, "".join(output_lines)
