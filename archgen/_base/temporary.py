"""Temporary files and folders that a later run can clear up, even after this one was killed.

Each is locked for as long as its owner lives, so one that can be locked has been abandoned.
"""

import os
import re
import sys
from contextlib import suppress
from functools import cache

_DRAFT = re.compile(r"\.archgen-[0-9a-f]{12}")
_SCRATCH_PREFIX = "archgen-scratch-"
_GRACE_SECONDS = 60  # a new folder is not locked yet


def pending_name(path: str) -> str:
    return os.path.join(os.path.dirname(path), f".archgen-{os.urandom(6).hex()}")


def is_pending(name: str) -> bool:
    return bool(_DRAFT.fullmatch(name))


def lock(descriptor: int) -> bool:
    """Whether this process now holds it. Windows itself refuses to remove a file that is open."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, BlockingIOError)  # some file systems have no locks
    return True


def abandoned_files(folder: str) -> list[str]:
    with suppress(OSError):
        drafts = (os.path.join(folder, name) for name in sorted(os.listdir(folder)) if is_pending(name))
        return list(filter(_is_abandoned, drafts))
    return []


@cache
def scratch_folder() -> str:
    """This process's own, removed when it ends."""
    import atexit
    import shutil
    import tempfile
    import time

    with suppress(OSError):
        for old in os.scandir(tempfile.gettempdir()):
            ours = old.name.startswith(_SCRATCH_PREFIX) and old.is_dir(follow_symlinks=False)
            if ours and time.time() - old.stat().st_mtime > _GRACE_SECONDS and _is_abandoned(old.path):
                shutil.rmtree(old.path, ignore_errors=True)
    folder = tempfile.mkdtemp(prefix=_SCRATCH_PREFIX)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with suppress(OSError):
        lock(os.open(folder, os.O_RDONLY))
    return folder


def _is_abandoned(path: str) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0))
    except OSError:
        return False
    try:
        return lock(descriptor)
    finally:
        os.close(descriptor)
