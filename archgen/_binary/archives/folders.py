"""The files under a path on disk. In an unpacked root file system, links stay inside it."""

import os
import stat
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from archgen._base.temporary import is_pending
from archgen._binary.archives.items import SKOPEO_MARK, may_be_an_image_part

_MAX_LINKS = 40
_MARKS_OF_A_SYSTEM = ("etc/os-release", "usr/lib/os-release", "etc/passwd")
_KERNEL_FOLDERS = ("/proc", "/sys", "/dev")


class FoundPath(NamedTuple):
    """A file, a container image's folder, or a path that cannot be read."""

    name: str  # spelled by way of the path that the user gave
    path: str  # where its bytes are
    status: os.stat_result | OSError
    # Whether it is in another system's root, where links may lead to files that only a running container has.
    in_root: bool = False


class _Pending(NamedTuple):
    """A path that is yet to be visited. The fields are as in `FoundPath`."""

    name: str
    path: str
    in_root: bool


def files_under(top: str, skip: Callable[[str], bool]) -> Iterator[FoundPath]:
    """Yield the files under `top`, except those for which `skip` is true.

    Links come last, so that a library is first found by its real name. A container image's folder is
    yielded in place of the files that make up the image.
    """
    stack: list[_Pending] = []  # of paths that are not links
    links = deque([_Pending(name=top, path=top, in_root=bool(root_above(top)))])
    visited_folders: set[tuple[int, int]] = set()
    while stack or links:
        name, path, in_root = stack.pop() if stack else _followed(links.popleft())
        if skip(name) or (path != name and skip(path)):
            continue
        try:
            status = os.lstat(path) if in_root else os.stat(path)
            if stat.S_ISREG(status.st_mode):
                yield FoundPath(name, path, status)
            elif stat.S_ISDIR(status.st_mode) and (status.st_dev, status.st_ino) not in visited_folders:
                visited_folders.add((status.st_dev, status.st_ino))
                entries = sorted(os.scandir(path), key=lambda entry: entry.name)
                names = {entry.name for entry in entries}
                if _is_image(path, names):
                    yield FoundPath(name, path, status)
                    entries = [entry for entry in entries if not may_be_an_image_part(entry.name)]
                in_root = in_root or ("usr" in names and _is_root(path))
                child_links, other_children = _children(name, entries, in_root)
                links += child_links
                stack += reversed(other_children)
        except OSError as error:
            yield FoundPath(name, path, error, in_root)


def real_path(path: str) -> str:
    """Like os.path.realpath, except that in an unpacked root file system links stay inside it."""
    root = root_above(path)
    if not root:
        return os.path.realpath(path)
    return _resolve_in_root(os.path.realpath(root), os.path.relpath(path, root))


def reachable(path: str) -> str:
    """A path by which this system reaches `real_path(path)`: `path` itself, if it leads there."""
    real = real_path(path)
    return path if real == os.path.realpath(path) else real


def resolve(path: str, link_at: Callable[[str], str | None]) -> str:
    """Follow each link in a path within some root, as if that root were `/`.

    `link_at` returns the target of the link at a path, or None if there is no link there.
    """
    resolved: list[str] = []
    remaining = path.split("/")[::-1]  # the next part is last
    for _ in range(_MAX_LINKS):
        target = None
        while remaining and target is None:
            part = remaining.pop()
            if part == "..":
                del resolved[-1:]
            elif part not in ("", "."):
                target = link_at("/".join([*resolved, part]))
                if target is None:
                    resolved.append(part)
        if target is None:
            return "/".join(resolved)
        if target.startswith("/"):
            resolved = []
        remaining += target.split("/")[::-1]
    return "/".join([*resolved, "(a loop of links)"])


def _children(
    folder_name: str, entries: list[os.DirEntry[str]], in_root: bool
) -> tuple[list[_Pending], list[_Pending]]:
    """A folder's entries that are to be visited: its symbolic links, and its other entries."""
    links = []
    others = []
    for entry in entries:
        if is_pending(entry.name) or entry.path in _KERNEL_FOLDERS:
            continue
        child = _Pending(os.path.join(folder_name, entry.name), entry.path, in_root)
        if entry.is_symlink():
            links.append(child)
        else:
            others.append(child)
    return links, others


def _followed(link: _Pending) -> _Pending:
    if link.in_root:
        return link._replace(path=real_path(link.path))
    if os.path.islink(link.path):
        return link._replace(path=os.path.realpath(link.path))
    return link


def _resolve_in_root(root: str, relative_path: str) -> str:
    def link_at(path: str) -> str | None:
        on_disk = os.path.join(root, path)
        return os.readlink(on_disk) if os.path.islink(on_disk) else None

    return os.path.normpath(os.path.join(root, resolve(relative_path, link_at)))


def root_above(path: str) -> str | None:
    """The nearest folder above `path` that is an unpacked root file system, if there is one."""
    folder = os.path.dirname(os.path.abspath(path))
    while folder != (parent := os.path.dirname(folder)):
        if _is_root(folder):
            return folder
        folder = parent
    return None


def _is_image(folder: str, names: set[str]) -> bool:
    """Whether a folder whose entries have these names is a skopeo `dir:` image or an OCI layout."""
    if {"manifest.json", "version"} <= names and os.path.isfile(os.path.join(folder, "version")):
        with open(os.path.join(folder, "version"), "rb") as version:
            return version.read(len(SKOPEO_MARK)) == SKOPEO_MARK
    return {"oci-layout", "index.json"} <= names


def _is_root(folder: str) -> bool:
    """Whether this is another system's root. A home or a conda environment may have `usr` and `etc` too."""
    is_system = any(os.path.lexists(os.path.join(folder, name)) for name in _MARKS_OF_A_SYSTEM)
    is_foreign = is_system and os.path.realpath(folder) != os.path.abspath(os.sep)
    return is_foreign and os.path.lexists(os.path.join(folder, "usr"))
