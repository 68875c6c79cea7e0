"""The processes of a running command, and what they show of their use of CUDA."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from archgen._gpu import procfs

# Only a process with a context maps this: loading libcuda does not, nor does cuInit.
_CONTEXT_DEVICE = b"/dev/nvidia-uvm"


class Processes:
    def __init__(self, root: int, loader_logs: Path, cache: Path) -> None:
        self._logs, self._cache = loader_logs, os.fsencode(cache)
        self._met: set[int] = set()
        self._live: dict[int, psutil.Process] = {}
        self._cpu_seconds: dict[int, float] = {}
        self.with_context: set[int] = set()
        self.other_cache = False
        self._meet(root)

    def look(self, *, thorough: bool) -> None:
        """The loader's logs name every new program at once, even a daemon; forks need the slow search."""
        for name in os.listdir(self._logs):
            self._meet(int(name.rpartition(".")[2]))
        if thorough:
            self._live = {pid: each for pid, each in self._live.items() if _is_running(each)}
            for process in psutil.process_iter(["ppid"]):
                if process.info["ppid"] in self._live:
                    self._meet(process.pid)
        for pid in self._live.keys() - self.with_context:
            if _CONTEXT_DEVICE in procfs.memory_map(pid):
                self.with_context.add(pid)
                self.other_cache |= self._has_other_cache(pid)

    def cpu_seconds(self) -> float:
        for pid, process in self._live.items():
            with suppress(psutil.Error):
                self._cpu_seconds[pid] = sum(process.cpu_times()[:2])
        return sum(self._cpu_seconds.values())

    def any_running(self) -> bool:
        self.look(thorough=True)
        return any(map(_is_running, self._live.values()))

    def _meet(self, pid: int) -> None:
        if pid not in self._met:
            self._met.add(pid)
            with suppress(psutil.Error):
                self._live[pid] = psutil.Process(pid)

    def _has_other_cache(self, pid: int) -> bool:
        settings = procfs.environment(pid)
        return settings is not None and (
            settings.get(b"CUDA_CACHE_PATH") != self._cache
            or settings.get(b"CUDA_CACHE_DISABLE", b"0") != b"0"
        )


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
