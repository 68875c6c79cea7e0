"""The files under a path on disk. In an unpacked root file system, links stay inside it."""

import os
import stat
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from archgen._base.temporary import is_pending
from archgen._binary.archives.items import SKOPEO_MARK, may_be_an_image_part

_MOST_LINKS = 40
_MARKS_OF_A_SYSTEM = ("etc/os-release", "usr/lib/os-release", "etc/passwd")
_KERNEL_FOLDERS = ("/proc", "/sys", "/dev")


class Found(NamedTuple):
    name: str  # by way of the path that the user gave
    path: str  # where its bytes are
    status: os.stat_result | OSError
    in_root: bool = False  # of another system, whose links may lead to what only a running container has


class _Pending(NamedTuple):
    name: str
    path: str
    in_root: bool


def files_under(top: str, skip: Callable[[str], bool]) -> Iterator[Found]:
    """Links come last, so that a library goes by its real name. An image's folder is one thing."""
    real, links, visited = list[_Pending](), deque([_Pending(top, top, bool(_root_above(top)))]), set()
    while real or links:
        name, path, in_root = real.pop() if real else _followed(links.popleft())
        if skip(name) or (path != name and skip(path)):
            continue
        try:
            status = os.lstat(path) if in_root else os.stat(path)
            if stat.S_ISREG(status.st_mode):
                yield Found(name, path, status)
            elif stat.S_ISDIR(status.st_mode) and (status.st_dev, status.st_ino) not in visited:
                visited.add((status.st_dev, status.st_ino))
                entries = sorted(os.scandir(path), key=lambda entry: entry.name)
                names = {entry.name for entry in entries}
                if _is_image(path, names):
                    yield Found(name, path, status)
                    entries = [entry for entry in entries if not may_be_an_image_part(entry.name)]
                in_root = in_root or ("usr" in names and _is_root(path))
                inside = [
                    (entry.is_symlink(), _Pending(os.path.join(name, entry.name), entry.path, in_root))
                    for entry in entries
                    if not is_pending(entry.name) and entry.path not in _KERNEL_FOLDERS
                ]
                links += (each for is_link, each in inside if is_link)
                real += (each for is_link, each in reversed(inside) if not is_link)
        except OSError as error:
            yield Found(name, path, error, in_root)


def real_path(path: str) -> str:
    """As os.path.realpath, except that in an unpacked root file system links stay inside it."""
    root = _root_above(path)
    return _inside(os.path.realpath(root), os.path.relpath(path, root)) if root else os.path.realpath(path)


def reachable(path: str) -> str:
    """The path as it was spelled, unless this system would follow a link in it to somewhere else."""
    real = real_path(path)
    return path if real == os.path.realpath(path) else real


def resolve(path: str, link_at: Callable[[str], str | None]) -> str:
    """A path within some root, with each link followed as if that root were `/`."""
    done, left = list[str](), path.split("/")[::-1]
    for _ in range(_MOST_LINKS):
        target = None
        while left and target is None:
            part = left.pop()
            if part == "..":
                del done[-1:]
            elif part not in ("", ".") and (target := link_at("/".join([*done, part]))) is None:
                done.append(part)
        if target is None:
            return "/".join(done)
        done = [] if target.startswith("/") else done
        left += target.split("/")[::-1]
    return "/".join([*done, "(a loop of links)"])


def _followed(link: _Pending) -> _Pending:
    if not link.in_root:
        return link._replace(path=os.path.realpath(link.path)) if os.path.islink(link.path) else link
    return link._replace(path=real_path(link.path))


def _inside(root: str, inner: str) -> str:
    def link_at(each: str) -> str | None:
        path = os.path.join(root, each)
        return os.readlink(path) if os.path.islink(path) else None

    return os.path.normpath(os.path.join(root, resolve(inner, link_at)))


def _root_above(path: str) -> str | None:
    folder = os.path.dirname(os.path.abspath(path))
    while folder != (parent := os.path.dirname(folder)):
        if _is_root(folder):
            return folder
        folder = parent
    return None


def _is_image(folder: str, names: set[str]) -> bool:
    if {"manifest.json", "version"} <= names and os.path.isfile(os.path.join(folder, "version")):
        with open(os.path.join(folder, "version"), "rb") as version:
            return version.read(len(SKOPEO_MARK)) == SKOPEO_MARK
    return {"oci-layout", "index.json"} <= names


def _is_root(folder: str) -> bool:
    """Of another system than this one. A home or a conda environment may have `usr` and `etc` too."""
    is_system = any(os.path.lexists(os.path.join(folder, name)) for name in _MARKS_OF_A_SYSTEM)
    is_foreign = is_system and os.path.realpath(folder) != os.path.abspath(os.sep)
    return is_foreign and os.path.lexists(os.path.join(folder, "usr"))
