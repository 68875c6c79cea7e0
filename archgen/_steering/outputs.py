"""Find out what built files hold, and whether that serves the fleet.

This is the only module of the package that runs the checker. It imports the checker late, because
many calls of the stand-in have no output to check.
"""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from archgen._base.phrases import one_line
from archgen._catalog.target_lists import named_target
from archgen._model.code import NATIVE, Cause, Image, Kind, Outcome, Target, worst
from archgen._model.fleet import Fleet, Gpu
from archgen._model.report import Problem
from archgen._model.versions import Capability, Release
from archgen._rule import load
from archgen._steering.call import CallKind, NvccCall
from archgen._steering.journal import GpuResult
from archgen._steering.targets import lto_as_cubin

# The identity of a device link's unit: in a file that also holds its objects, and in a file of its own.
DEVICE_LINK_IDENTITIES = ("(device link)", "link.stub")
_PTX_HEADER_BYTES = 4096
_FLEET_THAT_LOADS_NOTHING = Fleet((Gpu("", Capability(2, 0)),))
_IMAGE_KIND_BY_SUFFIX = {".ptx": Kind.PTX, ".cubin": Kind.CUBIN}


def judge_files(paths: Sequence[str], fleet: Fleet) -> tuple[GpuResult, ...]:
    """Return a result for each GPU, or none if the files hold no device code."""
    from archgen._check import check

    results: list[GpuResult] = []
    for gpu in check(paths, fleet).report.gpus:
        problems = tuple(problem for problem in gpu.problems if problem.code != Cause.NO_DEVICE_CODE)
        files_without_code = len(gpu.problems) - len(problems)
        if files_without_code == len(paths):
            return ()
        outcome = gpu.outcome
        if files_without_code:  # their outcome hides how well the other files load
            outcome = worst([Outcome.COMPATIBLE, *(problem.outcome for problem in problems)])
        results.append(GpuResult(outcome, problems))
    return tuple(results)


def judge_call(
    call: NvccCall, built: Collection[Target], fleet: Fleet, cuda: Release | None
) -> tuple[GpuResult, ...]:
    """Judge a call by its output files, or by the `built` targets if those are gone or not binaries yet."""
    subject = call.subjects[0]
    if call.output_suffix in (".optixir", ".ltoir"):
        reason = "the output is intermediate code, which the program compiles when it runs"
        return unknown_results(subject, reason, fleet)
    if call.output_suffix == ".ptx" and (declared := _declared_ptx_target(call.outputs[0])):
        built = [declared]
    awaits_link = call.kind is CallKind.COMPILE and any(target.kind is Kind.LTO for target in built)
    is_text = call.output_suffix in (".ptx", ".cu.cpp.ii")
    outputs_exist = bool(call.outputs) and all(os.path.isfile(path) for path in call.outputs)
    if awaits_link or is_text or not outputs_exist:
        return judge_targets(call, built, fleet, cuda)
    try:
        return judge_files(call.outputs, fleet)
    except Exception as error:  # not even a fault in archgen may fail a compile that went well
        return unknown_results(subject, f"the output could not be read: {error!r}", fleet)


def judge_targets(
    call: NvccCall, built: Collection[Target], fleet: Fleet, cuda: Release | None
) -> tuple[GpuResult, ...]:
    """Judge a call by the targets that it was compiled for, without reading its output."""
    if call.kind is CallKind.LINK and not call.sources:
        return ()  # a link's flags do not say what its objects hold
    if not built:
        reason = "the call names no architecture, and its output could not be checked"
        return unknown_results(call.subjects[0], reason, fleet)
    targets = sorted({_as_loaded(target, call.output_suffix) for target in built})
    target_names = tuple(str(target) for target in targets)
    images = [Image(target, cuda) for target in targets]
    results: list[GpuResult] = []
    for gpu in fleet.gpus:
        loaded = load(images, gpu)
        problems: list[Problem] = []
        if loaded.outcome not in NATIVE:
            for subject in call.subjects:
                problem = _problem(subject, loaded.outcome, loaded.reason, loaded.cause)
                problems.append(problem._replace(targets=target_names))
        results.append(GpuResult(loaded.outcome, tuple(problems)))
    return tuple(results)


def unknown_results(path: str, reason: str, fleet: Fleet) -> tuple[GpuResult, ...]:
    """Return a result for each GPU which says that this file could not be judged."""
    problem = _problem(path, Outcome.UNKNOWN, reason, Cause.NOT_READ)
    problem = problem._replace(remedy="run `archgen check` on the result")
    return (GpuResult(Outcome.UNKNOWN, (problem,)),) * len(fleet.gpus)


def warnings_of_stubs(paths: Sequence[str], fleet: Fleet) -> tuple[str, ...]:
    """Return a warning for each file with a kernel that some GPU of the fleet gets only as a stub."""
    from archgen._binary.archives.walk import Walk
    from archgen._binary.units.workers import with_binary
    from archgen._check.stubs import stub_warnings

    warnings: list[str] = []
    for member in Walk(_existing_files(paths)):
        warnings += with_binary(lambda binary: list(stub_warnings(binary, fleet.gpus)), None, member)
    return tuple(one_line(warning) for warning in warnings)


def targets_of_units(paths: Sequence[str]) -> set[frozenset[Target]]:
    """Return the targets of each unit in these objects."""
    files = _existing_files(paths)
    if not files:
        return set()
    # On a GPU that loads nothing, every unit is a problem, and a problem lists its unit's targets.
    units: set[frozenset[Target]] = set()
    for result in judge_files(files, _FLEET_THAT_LOADS_NOTHING):
        units.update(_known_targets(problem.targets) for problem in result.problems if problem.targets)
    return units


def _problem(path: str, outcome: Outcome, reason: str, cause: Cause) -> Problem:
    name = os.path.basename(path)
    return Problem(path, name, outcome, reason, "", code=cause.value, identity=name)


def _existing_files(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if os.path.isfile(path)]


def _known_targets(names: Iterable[str]) -> frozenset[Target]:
    return frozenset(target for name in names if (target := named_target(name)))


def _declared_ptx_target(path: str) -> Target | None:
    """Return the target in a PTX file's header, which is there even if the call named no architecture."""
    if not os.path.isfile(path):
        return None
    with suppress(OSError), open(path, "rb") as file:
        if match := re.search(rb"(?m)^\.target (sm_\w+)", file.read(_PTX_HEADER_BYTES)):
            return named_target(match[1].decode())
    return None


def _as_loaded(target: Target, output_suffix: str) -> Target:
    """Return the target as the driver will meet it."""
    if output_suffix in _IMAGE_KIND_BY_SUFFIX:
        return target._replace(kind=_IMAGE_KIND_BY_SUFFIX[output_suffix])
    # LTO-IR becomes a cubin at the device link, whose output is checked in its turn.
    return lto_as_cubin(target)
