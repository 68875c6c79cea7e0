"""What built files hold, and whether that serves the fleet. The only use of the checker in steering."""

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress

from archgen._base.phrases import one_line
from archgen._catalog.target_lists import named_target
from archgen._model.code import NATIVE, Cause, Image, Kind, Outcome, Target, worst
from archgen._model.fleet import Fleet, Gpu
from archgen._model.report import Problem
from archgen._model.versions import Capability, Release
from archgen._rule import load
from archgen._steering.call import Call, Job
from archgen._steering.journal import Verdict

NAMES_OF_A_LINK = ("(device link)", "link.stub")  # its unit's identity, with its objects and alone
_PTX_HEADER_BYTES = 4096
_RUNS_NOTHING = Fleet((Gpu("", Capability(2, 0)),))


def judge_files(paths: Sequence[str], fleet: Fleet) -> tuple[Verdict, ...]:
    """For each GPU; none if there is no device code, as in a source without kernels."""
    from archgen._check import check

    verdicts = []
    for gpu in check(paths, fleet).report.gpus:
        problems = tuple(problem for problem in gpu.problems if problem.code != Cause.NO_DEVICE_CODE)
        if len(gpu.problems) - len(problems) == len(paths):
            return ()
        if len(problems) == len(gpu.problems):
            verdicts.append(Verdict(gpu.outcome, problems))
        else:  # files without device code have hidden how well the others load
            verdicts.append(
                Verdict(worst([Outcome.COMPATIBLE, *(each.outcome for each in problems)]), problems)
            )
    return tuple(verdicts)


def judge_call(
    call: Call, built: Collection[Target], fleet: Fleet, cuda: Release | None
) -> tuple[Verdict, ...]:
    """By its outputs; by the targets that were `built` where those are gone, or are not binaries yet."""
    name = call.subjects[0]
    if call.ending in (".optixir", ".ltoir"):
        return unknown(name, "it is intermediate code, which the program compiles when it runs", fleet)
    if call.ending == ".ptx" and os.path.isfile(call.outputs[0]):
        built = _ptx_target(call.outputs[0]) or built
    awaits_link = call.job is Job.COMPILE and any(target.kind is Kind.LTO for target in built)
    is_there = bool(call.outputs) and all(map(os.path.isfile, call.outputs))
    if awaits_link or call.ending in (".ptx", ".cu.cpp.ii") or not is_there:
        return judge_targets(call, built, fleet, cuda)
    try:
        return judge_files(call.outputs, fleet)
    except Exception as error:  # not even a fault in archgen may fail a compile that went well
        return unknown(name, f"its output could not be read: {error!r}", fleet)


def judge_targets(
    call: Call, built: Collection[Target], fleet: Fleet, cuda: Release | None
) -> tuple[Verdict, ...]:
    if call.job is Job.LINK and not call.sources:
        return ()  # its flags say nothing of what its objects hold
    if not built:
        reason = "it names no architecture, and its output could not be checked"
        return unknown(call.subjects[0], reason, fleet)
    only = {".ptx": Kind.PTX, ".cubin": Kind.CUBIN}.get(call.ending)
    targets = sorted({_as_loaded(target, only) for target in built})
    names, verdicts = tuple(map(str, targets)), []
    for gpu in fleet.gpus:
        answer = load([Image(target, cuda) for target in targets], gpu)
        problems = (
            _problem(source, answer.outcome, answer.reason, answer.cause)._replace(targets=names)
            for source in call.subjects
        )
        verdicts.append(Verdict(answer.outcome, () if answer.outcome in NATIVE else tuple(problems)))
    return tuple(verdicts)


def stubs(paths: Sequence[str], fleet: Fleet) -> tuple[str, ...]:
    """A warning for each output with a kernel that some fleet GPU gets only as a stub."""
    from archgen._binary.archives.walk import Walk
    from archgen._binary.units.workers import with_binary
    from archgen._check.stubs import stub_warnings

    members = Walk(list(filter(os.path.isfile, paths)))
    found = (
        with_binary(lambda binary: list(stub_warnings(binary, fleet.gpus)), None, each) for each in members
    )
    return tuple(one_line(text) for some in found for text in some)


def unknown(name: str, reason: str, fleet: Fleet) -> tuple[Verdict, ...]:
    problem = _problem(name, Outcome.UNKNOWN, reason, Cause.NOT_READ)
    problem = problem._replace(remedy="run `archgen check` on the result")
    return (Verdict(Outcome.UNKNOWN, (problem,)),) * len(fleet.gpus)


def _problem(path: str, outcome: Outcome, reason: str, cause: Cause) -> Problem:
    name = os.path.basename(path)
    return Problem(path, name, outcome, reason, "", code=cause.value, identity=name)


def targets_held(paths: Sequence[str]) -> set[frozenset[Target]]:
    """Those of each unit in these objects. To a GPU that runs nothing, every unit is a problem."""
    present = list(filter(os.path.isfile, paths))
    verdicts = judge_files(present, _RUNS_NOTHING) if present else ()
    lists = {problem.targets for verdict in verdicts for problem in verdict.problems if problem.targets}
    return {frozenset(filter(None, map(named_target, names))) for names in lists}


def _ptx_target(path: str) -> list[Target]:
    """What a PTX file says of itself, which is known even if the call named no architecture."""
    with suppress(OSError), open(path, "rb") as file:
        if found := re.search(rb"(?m)^\.target (sm_\w+)", file.read(_PTX_HEADER_BYTES)):
            return list(filter(None, [named_target(found[1].decode())]))
    return []


def _as_loaded(target: Target, only: Kind | None) -> Target:
    """LTO-IR becomes a cubin at the device link, whose output is checked in its turn."""
    kind = Kind.CUBIN if target.kind is Kind.LTO else target.kind
    return target._replace(kind=kind if only is None else only)
