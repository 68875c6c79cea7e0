"""Explain why a call of nvcc left a GPU unserved, and name the remedy."""

import os

from archgen._model.code import Outcome
from archgen._model.report import Problem
from archgen._steering.call import CallKind
from archgen._steering.journal import CallRecord
from archgen._steering.outputs import DEVICE_LINK_IDENTITIES
from archgen._steering.targets import BELOW_FLOOR

_ACCEPT = "if it is not meant for this GPU, list it in a file for --accept"


def display_path(path: str) -> str:
    """Return the path relative to the current folder if it is inside it, and otherwise unchanged."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def explained(problem: Problem, call: CallRecord, gpu_index: int) -> Problem:
    """Return the problem with its source's name, and with a cause and a remedy that suit a steered build.

    The checker's remedy is to add a flag. Here archgen chose the flags, so the cause lies elsewhere.
    """
    source = _source_of(problem, call)
    if source:
        # A fatbin does not record the name of its source, and --accept goes by that name.
        name = os.path.basename(source)
        problem = problem._replace(file=source, unit=name, identity=name)
    problem = problem._replace(file=display_path(problem.file))
    if problem.outcome is Outcome.UNKNOWN:
        return problem

    if source is None and problem.identity in DEVICE_LINK_IDENTITIES:
        cause = "the device link lacks this GPU's target"
        remedy = "give the link the flags that its objects had"
    elif source is None:
        cause = "this code was linked in, but not compiled by this run"
        remedy = "clean the build, and run it again"
    elif call.went_round:
        cause = call.obstacle
        remedy = (
            "have the build run plain `nvcc`, as with `make NVCC=nvcc`, "
            "or configure it afresh under `archgen build`"
        )
    elif call.kind is CallKind.SINGLE:
        cause = call.obstacle
        remedy = "have the project make a -fatbin instead; or list the source in a file for --accept"
    elif call.kind is CallKind.CACHED:
        cause = "the object came from a compiler cache"
        remedy = "set CCACHE_RECACHE=1 or SCCACHE_RECACHE=1 to see why"
    elif call.left_out and call.left_out[gpu_index]:
        cause = call.left_out[gpu_index]
        remedy = f"if it does run there, use --widen; {_ACCEPT}" if cause == BELOW_FLOOR else _ACCEPT
        return problem._replace(reason=cause, remedy=remedy)
    elif call.obstacle:
        cause = call.obstacle
        remedy = problem.remedy or "give that call the flags of `archgen flags`"
    else:
        return problem
    return problem._replace(reason=f"{problem.reason}; {cause}", remedy=remedy)


def _source_of(problem: Problem, call: CallRecord) -> str | None:
    """Return the call's source that has the problem, or None for code that a link took from an object."""
    if call.kind is not CallKind.LINK:
        if len(call.sources) == 1:
            return call.sources[0]
        if len(call.sources) == len(call.outputs) and problem.file in call.outputs:
            return call.sources[call.outputs.index(problem.file)]
    for source in call.sources:
        if os.path.basename(source) == problem.identity:
            return source
    return None
