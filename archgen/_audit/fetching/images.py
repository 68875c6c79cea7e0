"""Fetch a container image by name, with whichever tool is installed."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable

from archgen._base.errors import CannotTellError
from archgen._base.phrases import shortened
from archgen._base.temporary import scratch_folder

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_ENGINES = ("docker", "podman")


def fetch_image(name: str, cpu: str, tell: Callable[[str], None]) -> str:
    """Fetch an image for this CPU, and return the path of a temporary copy. `tell` reports progress."""
    name = name.removeprefix("docker://")
    file_name = name.rpartition("/")[2].replace(":", "-")
    path = os.path.join(tempfile.mkdtemp(dir=scratch_folder()), file_name)
    failures = []
    for commands in _ways_to_fetch(name, _ARCHITECTURES[cpu], path):
        tool = commands[0][0]
        if not shutil.which(tool):
            continue
        tell(f"fetching {name} for {cpu} with {tool}")
        failure = _run_until_failure(commands)
        if failure is None:
            return path
        failures.append(failure)
        shutil.rmtree(path, ignore_errors=True)
    if failures:
        fact = f"the image could not be fetched: {failures[0]}"
    else:
        fact = "none of skopeo, crane, docker and podman is installed"
    hint = (
        f"export it where you can, with `docker save -o image.tar {shlex.quote(name)}`, and audit image.tar"
    )
    raise CannotTellError(fact, place=name, hint=hint)


def _ways_to_fetch(name: str, architecture: str, path: str) -> list[list[list[str]]]:
    """The ways to try, in order. Each is a list of one tool's commands that write the image to `path`."""
    ways = []
    # An image that was built on this machine is preferred to one in a registry.
    for engine in _ENGINES:
        if _has_locally(engine, name, architecture):
            ways.append([[engine, "save", "-o", path, name]])
    skopeo = ["skopeo", f"--override-arch={architecture}", "--override-os=linux"]
    ways.append([[*skopeo, "copy", "-q", f"docker://{name}", f"oci:{path}:image"]])
    platform_option = f"--platform=linux/{architecture}"
    ways.append([["crane", "pull", platform_option, name, path]])
    for engine in _ENGINES:
        ways.append([[engine, "pull", platform_option, name], [engine, "save", "-o", path, name]])
    return ways


def _has_locally(engine: str, name: str, architecture: str) -> bool:
    if not shutil.which(engine):
        return False
    process = _run([engine, "image", "inspect", "--format={{.Architecture}}", name])
    return process.stdout.strip() == architecture


def _run_until_failure(commands: list[list[str]]) -> str | None:
    """Run the commands in order. Return the error of the first that fails, or None if none does."""
    for command in commands:
        process = _run(command)
        if process.returncode:
            last_line = process.stderr.strip().rpartition("\n")[2] or f"exit code {process.returncode}"
            return f"{command[0]}: {shortened(last_line, 400)}"
    return None


def _run(command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
