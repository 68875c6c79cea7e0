"""What Linux shows of another process."""

import os
import re
import struct
from functools import cache
from pathlib import Path

from archgen._binary.formats.elf import Elf
from archgen._binary.formats.source import DamageError, FileSource

_LIBC = re.compile(rb"(?m)^([0-9a-f]+)-\S+ \S+ 0+ \S+ \d+ +(/.*/libc(?:-[\d.]+)?\.so[\d.]*)$")
_POINTER = struct.Struct("Q")
_MAX_SETTING = 4096


def memory_map(pid: int) -> bytes:
    return _read(pid, "maps")


def environment(pid: int) -> dict[bytes, bytes] | None:
    """As it is now or, where the system forbids that look, as it was at the start. None: not known."""
    settings = _current_settings(pid)
    if settings is None:
        block = _read(pid, "environ")
        settings = [each for each in block.split(b"\0") if b"=" in each]
        # A process that sets its title wipes the block, and one that is exiting has none.
        if not settings and (block or not memory_map(pid)):
            return None
    return dict(each.partition(b"=")[::2] for each in reversed(settings))  # getenv takes the first


def _current_settings(pid: int) -> list[bytes] | None:
    """/proc/PID/environ does not follow setenv, so this follows the C library's own pointer."""
    libc = _LIBC.search(memory_map(pid))
    slot = _environ_slot(os.fsdecode(libc[2])) if libc else None
    if libc is None or slot is None:
        return None
    try:
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:

            def pointer_at(address: int) -> int:
                return int(_POINTER.unpack(os.pread(memory.fileno(), _POINTER.size, address))[0])

            array = pointer_at(pointer_at(int(libc[1], 16) + slot))
            settings: list[bytes] = []
            while array and (address := pointer_at(array + len(settings) * _POINTER.size)):
                settings.append(os.pread(memory.fileno(), _MAX_SETTING, address).partition(b"\0")[0])
            return settings
    except (OSError, OverflowError, struct.error):
        return None


@cache
def _environ_slot(libc: str) -> int | None:
    """The variable itself may have been moved into the program, but libc keeps its address here."""
    try:
        return Elf(FileSource(libc)).slot_of("__environ")
    except DamageError:
        return None


def _read(pid: int, name: str) -> bytes:
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""
