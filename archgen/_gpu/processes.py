"""The processes of a running command, and what they show of their use of CUDA."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from archgen._gpu import procfs
from archgen._gpu.loader_logs import LoaderLogs

# Only a process with a context maps this device. Loading libcuda does not, nor does cuInit.
_CONTEXT_DEVICE = b"/dev/nvidia-uvm"


class ProcessTree:
    """A command's process and its descendants, as far as `update` has found them."""

    def __init__(self, root_pid: int, loader_logs: LoaderLogs, cache: Path) -> None:
        self._loader_logs = loader_logs
        self._logs_seen = 0
        self._cache = os.fsencode(cache)
        self._seen_pids: set[int] = set()
        self._live: dict[int, psutil.Process] = {}
        self._cpu_seconds: dict[int, float] = {}
        self.pids_with_context: set[int] = set()
        self.mapped_files: set[str] = set()  # the code of the processes with a context
        self.used_other_cache = False  # a process with a context moved or disabled the JIT cache
        self._add(root_pid)

    def update(self, *, find_forks: bool) -> None:
        """Find new processes, and note those that have created a GPU context.

        The dynamic loader's logs name every new program at once, even a daemon. A fork that starts no new
        program is found only by searching all of the machine's processes, which is slow.
        """
        for logged in self._loader_logs.processes[self._logs_seen :]:
            self._add(logged.pid)
            self._logs_seen += 1
        if find_forks:
            self._live = {pid: process for pid, process in self._live.items() if _is_running(process)}
            for process in psutil.process_iter(["ppid"]):
                if process.info["ppid"] in self._live:
                    self._add(process.pid)
            for pid in self._live.keys() & self.pids_with_context:
                self.mapped_files |= procfs.code_files(procfs.memory_map(pid))
        for pid in self._live.keys() - self.pids_with_context:
            memory_map = procfs.memory_map(pid)
            if _CONTEXT_DEVICE in memory_map:
                self.mapped_files |= procfs.code_files(memory_map)
                self.pids_with_context.add(pid)
                if self._uses_other_cache(pid):
                    self.used_other_cache = True

    def cpu_seconds(self) -> float:
        """The CPU time used so far. A process that has ended counts with its last reading."""
        for pid, process in self._live.items():
            with suppress(psutil.Error):
                times = process.cpu_times()
                self._cpu_seconds[pid] = times.user + times.system
        return sum(self._cpu_seconds.values())

    def any_running(self) -> bool:
        self.update(find_forks=True)
        return any(_is_running(process) for process in self._live.values())

    def _add(self, pid: int) -> None:
        if pid not in self._seen_pids:
            self._seen_pids.add(pid)
            with suppress(psutil.Error):
                self._live[pid] = psutil.Process(pid)

    def _uses_other_cache(self, pid: int) -> bool:
        environment = procfs.environment(pid)
        if environment is None:
            return False
        is_moved = environment.get(b"CUDA_CACHE_PATH") != self._cache
        is_disabled = environment.get(b"CUDA_CACHE_DISABLE", b"0") != b"0"
        return is_moved or is_disabled


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
