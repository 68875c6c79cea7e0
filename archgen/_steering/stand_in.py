"""The program that a build runs as nvcc. It steers the call, runs the real one, and checks the output."""

import os
import signal
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import NamedTuple

from archgen._base.errors import ArchgenError
from archgen._catalog.target_lists import ARCHITECTURE_OPTIONS
from archgen._model.code import Gencode
from archgen._model.versions import Release
from archgen._plan.nvcc import ask_nvcc
from archgen._steering import outputs
from archgen._steering.call import LTO_OPTIONS, Call, Job, understand
from archgen._steering.command_line import read_command_line
from archgen._steering.journal import Entry, Record
from archgen._steering.settings import RUN_VARIABLE, STEERED_VARIABLE, Settings, read_settings
from archgen._steering.targets import link_request, steer, why_left_out

_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


class _Decision(NamedTuple):
    given: tuple[Gencode, ...] = ()
    obstacle: str = ""
    cuda: Release | None = None


def main(shadow: str, arguments: list[str]) -> int:
    """nvcc's exit code."""
    try:
        code = _stand_in(shadow, arguments)
    except (ArchgenError, OSError) as error:
        sys.stderr.write(f"archgen, standing in for nvcc: {error}\n")
        return 1
    if code < 0:  # end as nvcc did, so that Make and the shell see an interrupt for what it is
        os.kill(os.getpid(), -code)
    return code if code >= 0 else 128 - code


def _stand_in(shadow: str, arguments: list[str]) -> int:
    own = read_settings(shadow)
    if own is None:
        raise ArchgenError(
            "its settings are gone", place=shadow, hint="run the build under `archgen build` again"
        )
    if STEERED_VARIABLE in os.environ:  # a wrapper behind us looked for nvcc, and found us again
        return _run([own.binary, *arguments], os.environ)
    journal = os.environ.get(RUN_VARIABLE, "")
    running = read_settings(journal) if journal else None
    # A build folder remembers the stand-in that it was configured with, but today's fleet wins.
    settings = own._replace(fleet=running.fleet, widen=running.widen) if running else own
    os.environ[STEERED_VARIABLE] = journal

    with ExitStack() as cleanup:
        call, decision, command, variables = _rewrite(arguments, settings, cleanup)
        # Only sccache's rehearsals are of interest: they may be all that is seen of a source.
        rehearsal = call.job is Job.HOST or call.dry_run
        if running is None or call.job is Job.QUESTION or (rehearsal and not _parent_is_sccache()):
            return _run(command, os.environ | variables)
        record = _record(call, decision, settings)._replace(other_fleet=own != settings)
        entry = Entry(journal)
        entry.write(record)
        code = _run(command, os.environ | variables)
    if code == 0 and call.job not in (Job.PROBE, Job.HOST):
        # Newer releases of sccache ask nvcc for its steps with --dryrun, and run them themselves.
        judge = outputs.judge_targets if call.dry_run else outputs.judge_call
        built = [each.code for each in decision.given] or call.request.targets
        record = record._replace(verdicts=judge(call, built, settings.fleet, decision.cuda))
        if call.sources and not call.dry_run:
            record = record._replace(warnings=outputs.stubs(call.outputs, settings.fleet))
    with suppress(FileNotFoundError):  # the command that started this job has ended without it
        entry.write(record._replace(state="failed" if code else "done"))
    return code


def _rewrite(
    arguments: list[str], settings: Settings, cleanup: ExitStack
) -> tuple[Call, _Decision, list[str], dict[str, str]]:
    """The call, what was decided for it, and the command and variables with which to run it."""
    untouched = [settings.nvcc, *arguments]
    try:
        line = read_command_line(arguments, os.environ, os.getcwd())
    except ArchgenError as error:
        return Call(Job.COMPILE), _Decision(obstacle=error.fact), untouched, {}
    call = understand(line, os.getcwd())
    decision = _decide(call, settings)
    if not decision.given:
        return call, decision, untouched, {}
    # nvcc refuses -dlto beside -gencode when it compiles, where code=lto_XY says the same.
    dropped = (*ARCHITECTURE_OPTIONS, *(LTO_OPTIONS if call.request.lto else ()))
    kept, variables = line.without(dropped, lambda text: _options_file(text, cleanup))
    return call, decision, [settings.nvcc, *(each.flag for each in decision.given), *kept], variables


def _decide(call: Call, settings: Settings) -> _Decision:
    if call.job in (Job.QUESTION, Job.PROBE):
        return _Decision(obstacle="it only tries the compiler out")
    toolkit = ask_nvcc(settings.nvcc)
    if call.obstacle:
        return _Decision((), call.obstacle, toolkit.release)
    request = call.request
    if call.job is Job.LINK:
        request = link_request(request, outputs.targets_held(call.objects), compiles=bool(call.sources))
    given = steer(request, settings.fleet, toolkit, settings.widen)
    return _Decision(given, "" if given else "none of its targets is for a GPU of the fleet", toolkit.release)


def _record(call: Call, decision: _Decision, settings: Settings) -> Record:
    given = tuple(str(each.code) for each in decision.given) or call.request.names
    left_out = tuple(why_left_out(call.request, gpu, settings.widen) for gpu in settings.fleet.gpus)
    asked = call.request.names
    made = () if call.job in (Job.PROBE, Job.HOST) else call.outputs
    return Record(call.job.value, call.sources, made, asked, given, decision.obstacle, left_out)


def _options_file(text: str, cleanup: ExitStack) -> str:
    import tempfile

    descriptor, path = tempfile.mkstemp(prefix="archgen-", suffix=".options")
    cleanup.callback(os.unlink, path)
    with open(descriptor, "wb") as file:
        file.write(os.fsencode(text))
    return path


def _parent_is_sccache() -> bool:
    with suppress(OSError):
        return os.path.basename(os.readlink(f"/proc/{os.getppid()}/exe")).startswith("sccache")
    return False


def _run(command: list[str], environment: Mapping[str, str]) -> int:
    """With every open file, Make's job server among them. Signals to the stand-in go on to nvcc."""
    wanted = [number for number in _PASSED_ON if signal.getsignal(number) is not signal.SIG_IGN]
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
    try:
        child = os.posix_spawn(
            command[0], command, environment, setsigmask=mask, setsigdef=_IGNORED_BY_PYTHON
        )
        for number in wanted:
            signal.signal(number, lambda received, _: os.kill(child, received))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)  # its id stays ours until the handlers are gone
    for number in wanted:
        signal.signal(number, signal.SIG_DFL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
