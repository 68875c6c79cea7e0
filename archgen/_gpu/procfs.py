"""Read the memory map, the arguments and the environment of another process from Linux's /proc."""

import os
import re
import struct
from functools import cache
from pathlib import Path

from archgen._binary.formats.elf import Elf
from archgen._binary.formats.source import DamageError, FileSource

# The line of a memory map that shows where the C library starts.
_LIBC = re.compile(
    rb"(?m)^(?P<address>[0-9a-f]+)-\S+ \S+ 0+ \S+ \d+ +(?P<path>/.*/libc(?:-[\d.]+)?\.so[\d.]*)$"
)
# A line of a memory map for code from a file.
_MAPPED_CODE = re.compile(rb"(?m)^\S+ ..x. \S+ \S+ \d+ +(/.*)$")
_POINTER = struct.Struct("Q")
_MAX_SETTING_BYTES = 4096


def memory_map(pid: int) -> bytes:
    """The text of /proc/PID/maps, or nothing if it cannot be read."""
    return _read(pid, "maps")


def code_files(memory_map_text: bytes) -> set[str]:
    """The real paths of the program and the libraries in a memory map."""
    return set(map(os.fsdecode, _MAPPED_CODE.findall(memory_map_text)))


def arguments(pid: int) -> list[str]:
    """A process's command line, or nothing if it has ended."""
    return [os.fsdecode(argument) for argument in _read(pid, "cmdline").split(b"\0")[:-1]]


def working_folder(pid: int) -> str:
    """A process's working folder, or "" if it has ended."""
    try:
        return os.readlink(f"/proc/{pid}/cwd")
    except OSError:
        return ""


def environment(pid: int) -> dict[bytes, bytes] | None:
    """The environment variables that a process has now, or None if they are not known.

    Where the process's memory cannot be read, these are the variables that it started with.
    """
    settings = _current_settings(pid)
    if settings is None:
        settings = _initial_settings(pid)
    if settings is None:
        return None
    variables: dict[bytes, bytes] = {}
    for setting in settings:
        name, _, value = setting.partition(b"=")
        variables.setdefault(name, value)  # of two settings of one name, getenv takes the first
    return variables


def _initial_settings(pid: int) -> list[bytes] | None:
    """The NAME=VALUE strings that the process started with, or None if they are lost."""
    block = _read(pid, "environ")
    settings = [setting for setting in block.split(b"\0") if b"=" in setting]
    if settings:
        return settings
    # A process that sets its title overwrites the block. One that is exiting has no block and no memory map.
    if block or not memory_map(pid):
        return None
    return []


def _current_settings(pid: int) -> list[bytes] | None:
    """The NAME=VALUE strings that the process has now, or None if they cannot be read.

    /proc/PID/environ does not reflect setenv, so this follows the C library's `environ` pointer in memory.
    """
    libc = _LIBC.search(memory_map(pid))
    if libc is None:
        return None
    slot = _environ_slot(os.fsdecode(libc["path"]))
    if slot is None:
        return None
    try:
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            environ_address = _read_pointer(memory.fileno(), int(libc["address"], 16) + slot)
            array_address = _read_pointer(memory.fileno(), environ_address)
            return _read_strings(memory.fileno(), array_address)
    except (OSError, OverflowError, struct.error):
        return None


def _read_strings(descriptor: int, array_address: int) -> list[bytes]:
    """Read an array of C strings that ends with a null pointer. The array's own address may be null."""
    if not array_address:
        return []
    strings: list[bytes] = []
    while address := _read_pointer(descriptor, array_address + len(strings) * _POINTER.size):
        strings.append(os.pread(descriptor, _MAX_SETTING_BYTES, address).partition(b"\0")[0])
    return strings


def _read_pointer(descriptor: int, address: int) -> int:
    (pointer,) = _POINTER.unpack(os.pread(descriptor, _POINTER.size, address))
    return int(pointer)


@cache
def _environ_slot(libc_path: str) -> int | None:
    """The offset at which libc keeps the address of `environ`, which may itself be in the main program."""
    try:
        return Elf(FileSource(libc_path)).slot_of("__environ")
    except DamageError:
        return None


def _read(pid: int, name: str) -> bytes:
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""
