"""Notice runs of the real nvcc that did not come through the stand-in.

The process table is polled, because that needs no help from nvcc. nvcc's own log (`--time` in
NVCC_APPEND_FLAGS) will not do: it makes `nvcc -E` crash, is lost to builds that clear their
environment, and would become part of sccache's key.
"""

import os
from concurrent.futures import Executor
from contextlib import suppress
from typing import NamedTuple

import psutil

from archgen._base.errors import ArchgenError
from archgen._model.fleet import Fleet
from archgen._steering import outputs
from archgen._steering.call import CallKind, NvccCall, describe_call
from archgen._steering.command_line import read_command_line
from archgen._steering.journal import CallRecord, JournalFile
from archgen._steering.settings import JOURNAL_VARIABLE, STEERED_VARIABLE

# Compiling even an empty source takes more than ten times as long.
SECONDS_BETWEEN_POLLS = 0.02


class _Bypass(NamedTuple):
    call: NvccCall
    journal_file: JournalFile
    record: CallRecord


class BypassWatcher:
    """Adds to the journal each run of the real nvcc that the build starts by itself."""

    def __init__(self, journal: str, fleet: Fleet, executor: Executor) -> None:
        """Outputs are judged on `executor`, so that this slow work does not delay the next poll."""
        self._journal = journal
        self._fleet = fleet
        self._executor = executor
        self._known_pids = set(psutil.pids())  # processes that need not be examined again
        self._running: dict[int, _Bypass] = {}

    def poll(self) -> None:
        """Record the runs of nvcc that began since the last poll, and judge those that ended."""
        live_pids = set(psutil.pids())
        self._known_pids &= live_pids
        ended_pids = [pid for pid in self._running if not _is_nvcc(pid)]
        for pid in ended_pids:
            self._executor.submit(self._judge, self._running.pop(pid))
        for pid in live_pids - self._known_pids:
            if not _is_nvcc(pid):
                continue  # it is examined again at the next poll, since a shell may yet become nvcc
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if command := process.cmdline():  # empty while the program is still being loaded
                    self._record_if_bypass(process, command[1:])
                    self._known_pids.add(pid)

    def _record_if_bypass(self, process: psutil.Process, arguments: list[str]) -> None:
        environment = process.environ()
        folder = process.cwd()
        if environment.get(STEERED_VARIABLE) == self._journal:
            return
        if _is_nvcc(process.ppid()):  # nvcc forks for each of its steps, and the copy is briefly nvcc too
            return
        has_our_journal = environment.get(JOURNAL_VARIABLE) == self._journal
        if not has_our_journal and psutil.Process() not in process.parents():
            return  # the process belongs to another build
        try:
            call = describe_call(read_command_line(arguments, environment, folder), folder)
        except ArchgenError:
            call = NvccCall(CallKind.COMPILE)
        if call.kind in (CallKind.QUESTION, CallKind.PROBE, CallKind.HOST) or call.dry_run:
            return
        record = CallRecord(
            kind=call.kind,
            sources=call.sources,
            outputs=call.outputs,
            asked=call.requested.names,
            given=call.requested.names,
            obstacle=f"the build runs {process.exe()} itself",
            went_round=True,
        )
        journal_file = JournalFile(self._journal)
        self._running[process.pid] = _Bypass(call=call, journal_file=journal_file, record=record)
        journal_file.write(record)

    def _judge(self, bypass: _Bypass) -> None:
        results = outputs.judge_call(bypass.call, bypass.call.requested.targets, self._fleet, cuda=None)
        bypass.journal_file.write(bypass.record._replace(state="done", results=results))


def _is_nvcc(pid: int) -> bool:
    try:
        return os.path.basename(os.readlink(f"/proc/{pid}/exe")) == "nvcc"
    except OSError:
        return False
