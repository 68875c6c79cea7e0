"""From what the user named to paths on disk, for each CPU of the fleet."""

import os
import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from archgen._audit.environments import active_environment
from archgen._audit.fetching.platforms import Platform
from archgen._audit.installs import Unaudited
from archgen._audit.notes import Notes
from archgen._audit.targets import is_image_name, is_requirement
from archgen._base.errors import ArchgenError
from archgen._base.phrases import listed
from archgen._binary.archives.walk import require_paths
from archgen._model.fleet import CPUS, Gpu


class Request(NamedTuple):
    targets: Sequence[str] = ()
    requirement_files: Sequence[str] = ()
    python: str | None = None  # for which wheels are chosen
    tell: Callable[[str], None] = lambda line: None  # of each download
    extras: Sequence[str] = ()  # of a lock file's project
    groups: Sequence[str] = ()  # a lock file's dependency groups, beyond its default ones
    require_cuda: Sequence[str] = ()  # packages that fail if they have no CUDA code


class Scope(NamedTuple):
    """What is audited for the rows of one CPU."""

    gpus: tuple[Gpu, ...]
    paths: list[str]
    names: list[str]  # as the user gave them
    downloads: list[str]
    unfetched: list[Unaudited]


def scopes(request: Request, gpus: Sequence[Gpu], notes: Notes) -> Iterator[Scope]:
    names = [*request.targets, *request.requirement_files]
    paths: list[str] = []
    requirements: list[str] = []
    images: list[str] = []
    for target in request.targets:
        if not os.path.lexists(target) and is_requirement(target):
            requirements.append(target)
        elif not os.path.lexists(target) and is_image_name(target):
            images.append(target)
        else:
            paths.append(target)
    if not names:
        paths = active_environment()
        names = list(paths)
        request.tell(f"auditing {listed(paths)}")
    require_paths(paths)
    for path in paths:
        if path.endswith((".lock", ".toml", ".txt", ".in")) and os.path.isfile(path):
            raise ArchgenError("this is a list of packages", place=path, hint=f"give it as -r {path}")
    if not (requirements or images or request.requirement_files):
        yield Scope(gpus=tuple(gpus), paths=paths, names=names, downloads=[], unfetched=[])
        return

    from archgen._audit.fetching.images import fetch_image
    from archgen._audit.fetching.wheels import fetch_wheels

    usual_cpu = platform.machine() if platform.machine() in CPUS else CPUS[0]
    if unstated := [gpu.name for gpu in gpus if gpu.cpu is None]:
        notes.say(
            f"The fleet states no `cpu` for {listed(unstated)}, so builds for {usual_cpu} were fetched."
        )
    python = request.python or f"{sys.version_info.major}.{sys.version_info.minor}"
    for cpu in dict.fromkeys(gpu.cpu or usual_cpu for gpu in gpus):
        wheels, unfetched = fetch_wheels(
            requirements, request.requirement_files, Platform.of(cpu, python), request.tell
        )
        downloads = [*wheels, *(fetch_image(name, cpu, request.tell) for name in images)]
        yield Scope(
            gpus=tuple(gpu for gpu in gpus if (gpu.cpu or usual_cpu) == cpu),
            paths=[*paths, *downloads],
            names=names,
            downloads=downloads,
            unfetched=[Unaudited(package, why) for package, why in unfetched],
        )
