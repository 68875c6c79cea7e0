"""Fetch a container image by name, with whichever tool is installed."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterator
from functools import partial

from archgen._audit.fetching.tools import Tell, ToolRun, new_folder, run_tool
from archgen._base.errors import CannotTellError
from archgen._base.phrases import shortened

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_ENGINES = ("docker", "podman")
_SECONDS_TO_ANSWER = 60  # for an engine's commands that download nothing
_IS_ABSENT = re.compile(r"(?i)no such (?:image|object)|image not known")

_Way = Callable[[str], None]  # writes the image to a path, or raises CannotTellError


def fetch_image(name: str, cpu: str, tell: Tell) -> str:
    """Fetch an image for this CPU, and return the path of a temporary copy."""
    name = name.removeprefix("docker://")
    file_name = name.rpartition("/")[2].replace(":", "-")
    failures = []
    for tool, way in _ways_to_fetch(name, _ARCHITECTURES[cpu]):
        tell(f"fetching {name} for {cpu} with {tool}")
        folder = new_folder()
        try:
            way(os.path.join(folder, file_name))
            return os.path.join(folder, file_name)
        except CannotTellError as error:
            failures.append(error.fact)
            shutil.rmtree(folder, ignore_errors=True)
    if failures:
        fact = f"the image could not be fetched: {failures[0]}"
    else:
        fact = "none of skopeo, crane, docker and podman is installed"
    hint = (
        f"export it where you can, with `docker save -o image.tar {shlex.quote(name)}`, and audit image.tar"
    )
    raise CannotTellError(fact, place=name, hint=hint)


def _ways_to_fetch(name: str, architecture: str) -> Iterator[tuple[str, _Way]]:
    """Yield the ways to try, in order, each with the name of its tool."""
    # An image that was built on this machine is preferred to one in a registry.
    inspections = {}
    for engine in filter(shutil.which, _ENGINES):
        command = [engine, "image", "inspect", "--format={{.Architecture}}", name]
        inspection = run_tool(engine, command, most_seconds=_SECONDS_TO_ANSWER)
        inspections[engine] = inspection
        if not inspection.exit_code and architecture in inspection.output.split():
            yield engine, partial(_save, engine, name)
    if shutil.which("skopeo"):
        copy = ["skopeo", f"--override-arch={architecture}", "--override-os=linux", "copy", "-q"]
        yield "skopeo", lambda path: _run(*copy, f"docker://{name}", f"oci:{path}:image")
    if shutil.which("crane"):
        yield "crane", partial(_run, "crane", "pull", f"--platform=linux/{architecture}", name)
    for engine, inspection in inspections.items():
        yield engine, partial(_pull_and_save, engine, name, architecture, inspection)


def _save(engine: str, name: str, path: str) -> None:
    _run(engine, "save", "-o", path, name)


def _pull_and_save(engine: str, name: str, architecture: str, inspection: ToolRun, path: str) -> None:
    """A pull gives the name to what it pulls. So keep an existing name, and leave no new one behind."""
    if not inspection.exit_code:
        raise CannotTellError(
            f"pulling it for {architecture} would replace the image that {engine} has under this name,"
            " which skopeo and crane do not"
        )
    _run(engine, "pull", f"--platform=linux/{architecture}", name)
    try:
        _save(engine, name, path)
    finally:
        if _IS_ABSENT.search(inspection.output):
            run_tool(engine, [engine, "rmi", name], most_seconds=_SECONDS_TO_ANSWER)


def _run(*command: str) -> None:
    run = run_tool(command[0], command)
    if run.exit_code:
        last_line = run.output.strip().rpartition("\n")[2] or f"exit code {run.exit_code}"
        raise CannotTellError(f"{command[0]}: {shortened(last_line, 400)}")
