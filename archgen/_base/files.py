"""Where archgen's own files are, and how it writes other people's."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple

from archgen._base.errors import ArchgenError
from archgen._base.temporary import lock, pending_name


def shipped_folder(name: str) -> str:
    """`cmake` or `templates`: inside the package in a wheel, beside it in a checkout."""
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    inside = os.path.join(package, name)
    return inside if os.path.isdir(inside) else os.path.join(os.path.dirname(package), name)


class PendingFile(NamedTuple):
    """A temporary file that takes the name `path` when it is committed."""

    path: str
    name: str
    file: BinaryIO

    def commit(self, mode: int | None, *, durable: bool = False) -> None:
        """By renaming, never by writing through the old file: other hard links to it stay as they are."""
        self.file.flush()
        with suppress(OSError):
            old = os.stat(self.path)
            mode = stat.S_IMODE(old.st_mode) if mode is None else mode
            _copy_owner(self.path, self.name, old)
        if mode is not None:
            os.chmod(self.name, mode)
        if durable:
            os.fsync(self.file.fileno())
        if os.name == "nt":
            self.file.close()
        os.replace(self.name, self.path)


@contextmanager
def pending_file(path: str) -> Iterator[PendingFile]:
    # /dev/stdout may lead to a regular file, which is not ours to replace.
    is_stream = os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    if os.path.exists(path) and (is_stream or not os.path.isfile(path)):
        raise ArchgenError("not a regular file", place=path, hint="name a file to write")
    real = os.path.realpath(path)
    name = pending_name(real)
    try:
        with writing(path), open(name, "xb") as file:
            lock(file.fileno())
            yield PendingFile(real, name, file)
    finally:
        with suppress(OSError):
            os.unlink(name)


@contextmanager
def writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = "check that its folder exists, is writable and has room"
        raise ArchgenError(f"cannot write it: {error.strerror}", place=path, hint=hint) from None


@contextmanager
def replacing(path: str, mode: int | None = None) -> Iterator[BinaryIO]:
    """A temporary file that becomes `path` if the block ends well, and vanishes if not."""
    with pending_file(path) as draft:
        yield draft.file
        draft.commit(mode)


def cache_folder(*names: str) -> str:
    named = os.environ.get("XDG_CACHE_HOME", "")
    cache = os.path.normpath(named) if os.path.isabs(named) else os.path.expanduser("~/.cache")
    return os.path.join(cache, "archgen", *names)


def _copy_owner(old: str, new: str, status: os.stat_result) -> None:
    """And the extended attributes, which hold a program's capabilities and its security label."""
    if hasattr(os, "listxattr"):
        with suppress(OSError):
            os.chown(new, status.st_uid, status.st_gid)
        for name in os.listxattr(old):
            with suppress(OSError):
                os.setxattr(new, name, os.getxattr(old, name))


def write_if_changed(path: str, text: str) -> None:
    """An unchanged file keeps its time, so that Make does not rebuild, or restart for ever."""
    data = text.encode("utf-8", "surrogateescape")
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as old:
            if old.read(len(data) + 1) == data:
                return
    with replacing(path) as file:
        file.write(data)


def same_file(first: str, second: str) -> bool:
    return os.path.exists(first) and os.path.exists(second) and os.path.samefile(first, second)
