"""From what the user named to paths on disk, for each CPU of the fleet."""

import os
import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from archgen._audit.fetching.platforms import Platform
from archgen._audit.notes import Notes
from archgen._audit.targets import active_environment, inherited_folders, is_image_name, is_requirement
from archgen._base.errors import ArchgenError
from archgen._base.phrases import listed
from archgen._binary.archives.walk import Unread, require_paths
from archgen._model.audit import Package
from archgen._model.fleet import CPUS, Gpu


class Request(NamedTuple):
    targets: Sequence[str] = ()
    requirement_files: Sequence[str] = ()
    python: str | None = None  # for which wheels are chosen
    tell: Callable[[str], None] = lambda line: None  # of each download


class Scope(NamedTuple):
    gpus: tuple[Gpu, ...]
    paths: list[str]
    names: list[str]  # as the user gave them
    unfetched: list[tuple[Package, Unread]]


def scopes(request: Request, gpus: Sequence[Gpu], notes: Notes) -> Iterator[Scope]:
    names = [*request.targets, *request.requirement_files]
    absent = [each for each in request.targets if not os.path.lexists(each)]
    requirements = [each for each in absent if is_requirement(each)]
    images = [each for each in absent if each not in requirements and is_image_name(each)]
    paths = [each for each in request.targets if each not in (*requirements, *images)]
    if not names:
        names = paths = active_environment()
        request.tell(f"auditing {listed(paths)}")
    require_paths(paths)
    for path in paths:
        if os.path.basename(path).endswith((".lock", ".toml", ".txt", ".in")) and os.path.isfile(path):
            raise ArchgenError("this is a list of packages", place=path, hint=f"give it as -r {path}")
    paths += [folder for path in paths for folder in inherited_folders(path)]
    if not (requirements or images or request.requirement_files):
        yield Scope(tuple(gpus), paths, names, [])
        return

    from archgen._audit.fetching.images import fetch_image
    from archgen._audit.fetching.wheels import fetch_wheels

    usual = platform.machine() if platform.machine() in CPUS else CPUS[0]
    if unstated := [gpu.name for gpu in gpus if gpu.cpu is None]:
        notes.say(f"The fleet states no `cpu` for {listed(unstated)}, so builds for {usual} were fetched.")
    for cpu in dict.fromkeys(gpu.cpu or usual for gpu in gpus):
        wanted = Platform.of(cpu, request.python or "{}.{}".format(*sys.version_info))
        wheels, unfetched = fetch_wheels(requirements, request.requirement_files, wanted, request.tell)
        fetched = [*wheels, *(fetch_image(name, cpu, request.tell) for name in images)]
        yield Scope(
            tuple(gpu for gpu in gpus if (gpu.cpu or usual) == cpu), [*paths, *fetched], names, unfetched
        )
