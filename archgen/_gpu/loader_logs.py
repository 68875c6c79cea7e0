"""The dynamic loader's logs: each program that a command starts, its arguments, and what it loads."""

import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from archgen._gpu import procfs
from archgen._gpu.ptxas_calls import PtxasCall, ptxas_call

_POLL_SECONDS = 0.002
_PROGRAM = re.compile(rb"\tinitialize program: (.*)")
_LIBRARY = re.compile(rb"\tcalling init: (.+)")
# NVRTC opens its built-ins only to compile. The second and third forms show that where they were preloaded.
_NVRTC_OPENS_BUILTINS = re.compile(
    rb"libnvrtc-builtins[^/;\n]*;  dynamically loaded by .*libnvrtc[^/\n]*$"
    rb"|libnvrtc-builtins[^/;\n]*;  needed by .*libnvrtc[^/\n]*\(relocation dependency\)"
    rb"|libnvrtc-builtins[^/;\n ]*; direct_opencount",  # only the line for dlclose has no [namespace]
    re.MULTILINE,
)


class LoggedProcess(NamedTuple):
    """What /proc showed of a process at the moment when its log was found."""

    pid: int
    log: Path
    most_seconds_old: float
    folder: str  # its working folder, or "" if it had ended
    ptxas: PtxasCall | None  # None for another program, and for a process that had ended


class LoaderLog(NamedTuple):
    """What one process loaded."""

    process: LoggedProcess
    programs: tuple[str, ...]  # as they were called; a process may replace its program with another
    libraries: tuple[str, ...]  # absolute paths
    ran_nvrtc: bool


class LoaderLogs:
    """The logs of one command. The loader starts a log for each program that the command runs."""

    def __init__(self, folder: Path) -> None:
        self._new = folder / "new"
        self._found = folder / "found"
        self._new.mkdir(parents=True)
        self._found.mkdir()
        self._last_look = time.monotonic()
        self.variables = {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(self._new / "process")}
        self.processes: list[LoggedProcess] = []  # it only grows, so another thread may read it

    @contextmanager
    def followed(self) -> Iterator[None]:
        """Look for new logs in a thread: a compiler's arguments can be read only while it runs."""
        stop = threading.Event()

        def follow() -> None:
            while not stop.wait(_POLL_SECONDS):
                self._look()

        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
        self._look()

    def read(self) -> list[LoaderLog]:
        return [_read_log(process) for process in self.processes]

    def _look(self) -> None:
        """Move each new log away. The loader goes on writing to it, and the folder stays quick to list."""
        previous_look = self._last_look
        self._last_look = time.monotonic()
        with suppress(OSError):  # the command may have emptied the temporary folder
            for name in os.listdir(self._new):
                pid = int(name.rpartition(".")[2])  # the loader ends a log's name with .PID
                log = (self._new / name).rename(self._found / str(len(self.processes)))
                arguments = procfs.arguments(pid)
                most_seconds_old = time.monotonic() - previous_look
                folder = procfs.working_folder(pid)
                ptxas = ptxas_call(pid, arguments, folder)
                self.processes.append(LoggedProcess(pid, log, most_seconds_old, folder, ptxas))


def _read_log(process: LoggedProcess) -> LoaderLog:
    try:
        text = process.log.read_bytes()
    except OSError:
        text = b""
    folder = process.folder or os.getcwd()
    return LoaderLog(
        process=process,
        programs=tuple(map(os.fsdecode, _PROGRAM.findall(text))),
        libraries=tuple(os.path.join(folder, os.fsdecode(path)) for path in _LIBRARY.findall(text)),
        ran_nvrtc=_NVRTC_OPENS_BUILTINS.search(text) is not None,
    )
