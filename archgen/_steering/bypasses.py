"""Notice runs of the real nvcc that did not come through the stand-in.

The process table is watched, because that asks nothing of nvcc. Its own log (`--time` in
NVCC_APPEND_FLAGS) makes `nvcc -E` crash, is lost to builds that clear their environment, and would
become part of sccache's key.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil

from archgen._base.errors import ArchgenError
from archgen._model.fleet import Fleet
from archgen._steering import outputs
from archgen._steering.call import Call, Job, understand
from archgen._steering.command_line import read_command_line
from archgen._steering.journal import Entry, Record
from archgen._steering.settings import RUN_VARIABLE, STEERED_VARIABLE

# Compiling even an empty source takes more than ten times as long.
SECONDS_BETWEEN_LOOKS = 0.02


class _Sighting(NamedTuple):
    call: Call
    entry: Entry
    record: Record


class BypassWatcher:
    def __init__(self, journal: str, fleet: Fleet, later: Callable[[Callable[[], None]], object]) -> None:
        """`later` does slow work without holding up the next look."""
        self._journal, self._fleet, self._later = journal, fleet, later
        self._settled = set(psutil.pids())  # processes that need no second look
        self._running: dict[int, _Sighting] = {}

    def look(self) -> None:
        alive = set(psutil.pids())
        self._settled &= alive
        for pid in [pid for pid in self._running if not _is_nvcc(pid)]:
            self._judge_later(self._running.pop(pid))
        # The others are asked again each time, since a shell may yet become nvcc.
        for pid in filter(_is_nvcc, alive - self._settled):
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if arguments := process.cmdline():  # empty while the program is still being loaded
                    self._meet(process, arguments[1:])
                    self._settled.add(pid)

    def _meet(self, process: psutil.Process, arguments: list[str]) -> None:
        environment, folder = process.environ(), process.cwd()
        # nvcc forks for each of its steps, and the copy is briefly nvcc too.
        if environment.get(STEERED_VARIABLE) == self._journal or _is_nvcc(process.ppid()):
            return
        if environment.get(RUN_VARIABLE) != self._journal and psutil.Process() not in process.parents():
            return
        try:
            call = understand(read_command_line(arguments, environment, folder), folder)
        except ArchgenError:
            call = Call(Job.COMPILE)
        if call.job in (Job.QUESTION, Job.PROBE, Job.HOST) or call.dry_run:
            return
        names, obstacle = call.request.names, f"the build runs {process.exe()} itself"
        record = Record(call.job.value, call.sources, call.outputs, names, names, obstacle, went_round=True)
        self._running[process.pid] = sighting = _Sighting(call, Entry(self._journal), record)
        sighting.entry.write(record)

    def _judge_later(self, sighting: _Sighting) -> None:
        def judge() -> None:
            call = sighting.call
            verdicts = outputs.judge_call(call, call.request.targets, self._fleet, None)
            sighting.entry.write(sighting.record._replace(state="done", verdicts=verdicts))

        self._later(judge)


def _is_nvcc(pid: int) -> bool:
    try:
        return os.path.basename(os.readlink(f"/proc/{pid}/exe")) == "nvcc"
    except OSError:
        return False
