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


def fetch_image(name: str, cpu: str, tell: Callable[[str], None]) -> str:
    """The path of a temporary copy. An image that was built here is found before one in a registry."""
    name, machine = name.removeprefix("docker://"), _ARCHITECTURES[cpu]
    path = os.path.join(tempfile.mkdtemp(dir=scratch_folder()), name.rpartition("/")[2].replace(":", "-"))
    ways = [
        [[tool, "save", "-o", path, name]]
        for tool in ("docker", "podman")
        if _has_locally(tool, name, machine)
    ]
    ways += (
        [
            [
                "skopeo",
                f"--override-arch={machine}",
                "--override-os=linux",
                "copy",
                "-q",
                f"docker://{name}",
                f"oci:{path}:image",
            ]
        ],
        [["crane", "pull", f"--platform=linux/{machine}", name, path]],
        *(
            [[tool, "pull", f"--platform=linux/{machine}", name], [tool, "save", "-o", path, name]]
            for tool in ("docker", "podman")
        ),
    )
    failures = []
    for commands in (way for way in ways if shutil.which(way[0][0])):
        tell(f"fetching {name} for {cpu} with {commands[0][0]}")
        failure = next(filter(None, map(_failure_of, commands)), None)
        if failure is None:
            return path
        failures.append(failure)
        shutil.rmtree(path, ignore_errors=True)
    fact = (
        f"it could not be fetched: {failures[0]}"
        if failures
        else "none of skopeo, crane, docker and podman is installed"
    )
    hint = (
        f"export it where you can, with `docker save -o image.tar {shlex.quote(name)}`, and audit image.tar"
    )
    raise CannotTellError(fact, place=name, hint=hint)


def _has_locally(tool: str, name: str, machine: str) -> bool:
    command = [tool, "image", "inspect", "--format={{.Architecture}}", name]
    return bool(shutil.which(tool)) and _ran(command).stdout.strip() == machine


def _failure_of(command: list[str]) -> str | None:
    done = _ran(command)
    last_line = done.stderr.strip().rpartition("\n")[2] or f"exit code {done.returncode}"
    return f"{command[0]}: {shortened(last_line, 400)}" if done.returncode else None


def _ran(command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
