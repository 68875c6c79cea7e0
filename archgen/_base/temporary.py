"""Temporary files and folders that a later run can clear up, even after this one was killed.

Each is locked for as long as its owner lives, so one that can be locked has been abandoned.
"""

import os
import re
import sys
from contextlib import suppress
from functools import cache

_PENDING_NAME = re.compile(r"\.archgen-[0-9a-f]{12}")
_SCRATCH_PREFIX = "archgen-scratch-"
_GRACE_SECONDS = 60  # a new folder is not locked yet


def pending_name(path: str) -> str:
    """A new, random path for a temporary file in the same folder as `path`."""
    return os.path.join(os.path.dirname(path), f".archgen-{os.urandom(6).hex()}")


def is_pending(name: str) -> bool:
    """Whether this file name is one that `pending_name` makes."""
    return bool(_PENDING_NAME.fullmatch(name))


def lock(descriptor: int) -> bool:
    """Lock an open file, and return False if another process holds the lock.

    Windows needs no lock, because it refuses to remove a file that is open.
    """
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, BlockingIOError)  # some file systems have no locks
    return True


def abandoned_files(folder: str) -> list[str]:
    """The paths of the temporary files in `folder` whose process has ended."""
    try:
        paths = [os.path.join(folder, name) for name in sorted(os.listdir(folder)) if is_pending(name)]
        return [path for path in paths if _is_abandoned(path)]
    except OSError:
        return []


@cache
def scratch_folder() -> str:
    """This process's temporary folder, which is removed when the process ends."""
    import atexit
    import shutil
    import tempfile

    with suppress(OSError):
        _remove_abandoned_scratch_folders(tempfile.gettempdir())
    folder = tempfile.mkdtemp(prefix=_SCRATCH_PREFIX)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with suppress(OSError):
        lock(os.open(folder, os.O_RDONLY))
    return folder


def _remove_abandoned_scratch_folders(parent: str) -> None:
    import shutil
    import time

    for child in os.scandir(parent):
        if child.name.startswith(_SCRATCH_PREFIX) and child.is_dir(follow_symlinks=False):
            age = time.time() - child.stat().st_mtime
            if age > _GRACE_SECONDS and _is_abandoned(child.path):
                shutil.rmtree(child.path, ignore_errors=True)


def _is_abandoned(path: str) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0))
    except OSError:
        return False
    try:
        return lock(descriptor)
    finally:
        os.close(descriptor)
