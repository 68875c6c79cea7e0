"""What a steered build came to, drawn up from its journal."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from archgen._base.phrases import counted, listed
from archgen._catalog.drivers import driver_is_known
from archgen._check.accepted import Accepted
from archgen._model.code import Outcome, badness, worst
from archgen._model.fleet import Fleet, Gpu, Policy, accepts
from archgen._model.plan import BuildPlan
from archgen._model.report import GpuReport, Problem
from archgen._steering import outputs
from archgen._steering.call import Job
from archgen._steering.causes import explained, shown
from archgen._steering.journal import CACHED, Record, Verdict


class Account(NamedTuple):
    plan: BuildPlan
    exit_code: int  # the command's; negative for a signal
    calls: tuple[Record, ...]
    probes: int
    gpus: tuple[GpuReport, ...]
    accepted: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def compiled(self) -> bool:
        """Whether nvcc made any device code."""
        return any(call.verdicts for call in self.calls if call.job != CACHED)

    @property
    def refuted(self) -> bool:
        """A definite no, as against could-not-tell."""
        outcomes = {problem.outcome for gpu in self.gpus for problem in gpu.problems} - {Outcome.UNKNOWN}
        return not all(accepts(self.plan.fleet.policy, outcome) for outcome in outcomes)

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and self.compiled and all(gpu.ok for gpu in self.gpus)


def draw_up(
    plan: BuildPlan,
    exit_code: int,
    records: Sequence[Record],
    stale: Iterable[tuple[Gpu, Problem]],
    waivers: Accepted,
) -> Account:
    fleet = plan.fleet
    uncounted = (Job.PROBE.value, Job.HOST.value)
    calls = tuple(_settled(each, fleet, exit_code) for each in records if each.job not in uncounted)
    accepted: list[str] = []
    reports = tuple(
        _gpu_report(gpu, _verdicts(calls, index), fleet.policy, waivers, accepted)
        for index, gpu in enumerate(fleet.gpus)
    )
    warnings = () if exit_code else tuple(_warnings(calls, stale, fleet, waivers))
    probes = sum(each.job == Job.PROBE.value for each in records)
    return Account(plan, exit_code, calls, probes, reports, tuple(dict.fromkeys(accepted)), warnings)


def _gpu_report(
    gpu: Gpu, verdicts: Iterable[Verdict], policy: Policy, waivers: Accepted, accepted: list[str]
) -> GpuReport:
    """What the waivers let pass is added to `accepted`."""
    outcomes, problems = set[Outcome](), list[Problem]()
    for verdict in verdicts:
        if not verdict.problems:
            outcomes.add(verdict.outcome)
        for problem in verdict.problems:
            if waivers.covers(gpu, problem):
                accepted.append(f"{problem.unit or problem.file} on {gpu}")
                outcomes.add(Outcome.PARTIAL)
            else:
                problems.append(problem)
                outcomes.add(problem.outcome)
    ok = bool(outcomes) and all(accepts(policy, outcome) for outcome in outcomes)
    driver = gpu.driver and str(gpu.driver)
    return GpuReport(gpu.name, gpu.capability, driver, worst(outcomes), ok, tuple(problems), gpu)


def _settled(record: Record, fleet: Fleet, exit_code: int) -> Record:
    if record.state != "running" or exit_code:
        return record
    reason = "it was not checked, as it was killed or was still running when the command ended"
    return record._replace(verdicts=outputs.unknown(record.subjects[0], reason, fleet))


def _verdicts(calls: Sequence[Record], index: int) -> Iterator[Verdict]:
    """One GPU's verdicts, with each fault told once and by its source."""
    told: list[Problem] = []
    for call in _deciding([call for call in calls if call.verdicts], index):
        outcome, problems = call.verdicts[index]
        fresh = [each for each in problems if call.job != Job.LINK.value or not _is_an_echo(each, call, told)]
        told += problems
        if fresh or not problems:
            yield Verdict(outcome, tuple(explained(each, call, index) for each in fresh))


def _deciding(calls: Sequence[Record], index: int) -> list[Record]:
    """A project that makes an image for each architecture from one source loads the one that fits best."""
    best: dict[tuple[str, ...], Record] = {}
    for call in (each for each in calls if each.job == Job.SINGLE.value):
        rival = best.setdefault(call.subjects, call).verdicts[index].outcome
        if badness(call.verdicts[index].outcome) < badness(rival):
            best[call.subjects] = call
    return [call for call in calls if call.job != Job.SINGLE.value or best[call.subjects] is call]


def _is_an_echo(problem: Problem, link: Record, told: Sequence[Problem]) -> bool:
    """A link's output holds the sources that were judged before it, and lacks the targets that they lack."""
    if problem.identity in map(os.path.basename, link.sources):
        return False
    return any(
        problem.identity in (each.identity, *outputs.NAMES_OF_A_LINK)
        and badness(problem.outcome) <= badness(each.outcome)
        for each in told
    )


def _warnings(
    calls: Sequence[Record], stale: Iterable[tuple[Gpu, Problem]], fleet: Fleet, waivers: Accepted
) -> Iterator[str]:
    yield from (warning for call in calls for warning in call.warnings)
    if any(call.other_fleet for call in calls):
        yield (
            "the build folder was configured for another fleet, and goes back to it when it is built without "
            "`archgen build`; configure a new folder for this fleet"
        )
    made = {name for call in calls if call.state == "done" for name in call.sources}
    if failed := sorted({name for call in calls if call.state == "failed" for name in call.sources} - made):
        yield f"nvcc failed on {listed(map(shown, failed), 4)}, and the command went on without it"
    unserved = [
        (gpu, shown(problem.file))
        for gpu, problem in stale
        if not accepts(fleet.policy, problem.outcome) and not waivers.covers(gpu, problem)
    ]
    if unserved:
        gpus, files = zip(*unserved, strict=True)
        yield (
            f"{counted(len(set(files)), 'object')} that this run did not compile would not serve "
            f"{listed(gpus)}: {listed(files, 4)}; if the build uses any, clean it and run it again"
        )
    if any(call.verdicts for call in calls):
        yield from (f"{text}, unless this run did not compile its source" for text in waivers.stale())
        if unchecked := [gpu for gpu in fleet.gpus if not driver_is_known(gpu)]:
            yield f"no driver is known for {listed(unchecked)}, so driver floors were not checked"
