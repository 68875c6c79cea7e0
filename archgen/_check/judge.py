"""Judge one binary for each GPU of a fleet."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from archgen._base.phrases import listed, one_line
from archgen._binary.archives.walk import Member, is_in_a_package
from archgen._binary.formats.fatbin import Entry
from archgen._binary.formats.sniff import Form
from archgen._binary.units.reader import Binary, Dating
from archgen._binary.units.unit import Unit
from archgen._binary.units.workers import with_binary
from archgen._catalog.drivers import Floor, driver_is_known, highest
from archgen._catalog.libraries import VendorLibrary
from archgen._check.cautions import cautions, is_small, mixed_toolkits
from archgen._check.ignore import Ignore
from archgen._check.planned import departures
from archgen._check.remedies import REPAIR, Case, remedy, runtime_remedy
from archgen._check.signs import Signs
from archgen._model.code import NATIVE, OUTSIDE_SECTIONS, Image, Load, Outcome, Role, Target, targets_of
from archgen._model.findings import STRICT, Finding, Label, Leniency, Sign
from archgen._model.fleet import Fleet, Gpu, accepts
from archgen._model.location import Location
from archgen._model.ptx import short_name
from archgen._model.report import TargetSize
from archgen._rule import demands, fits
from archgen._rule.hosts import runs_on, runtime_demands
from archgen._rule.images import unmet
from archgen._rule.links import loading

_UNITS_WITH_KERNEL_NAMES = 3  # of each finding: names cost milliseconds a unit
_KERNEL_NAMES = 8
_MOST_UNREAD = 20


class Question(NamedTuple):
    fleet: Fleet  # of distinct rows
    leniency: Leniency = STRICT
    ignore: tuple[str, ...] = ()
    as_planned: bool = False
    for_repair: bool = False  # which is then no remedy, and also takes paths that have no device code


class Verdict(NamedTuple):
    native: frozenset[Outcome] = frozenset()  # of the units that load without JIT
    findings: tuple[Finding, ...] = ()
    floor: Floor | None = None  # the least driver for the code that is meant for this GPU
    passed_over: bool = False  # for a sibling that was built with another toolkit


class Judgement(NamedTuple):
    location: Location
    verdicts: dict[Gpu, Verdict]  # for the rows whose hosts can run the file
    form: Form | None = None
    cpu: str | None = None
    vendor: VendorLibrary | None = None
    units: int = 0
    has_code: bool = True  # that is neither empty nor ignored
    sizes: Mapping[Target, TargetSize] = {}
    warnings: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    used_globs: frozenset[str] = frozenset()


def dating_for(gpus: Iterable[Gpu], *, even_without_drivers: bool = False) -> Dating | None:
    """Only a cubin that a known driver might load is asked for its toolkit, and a link's small stub."""
    with_drivers = [gpu for gpu in gpus if even_without_drivers or driver_is_known(gpu)]
    matters = cache(lambda target: any(fits(target, gpu) for gpu in with_drivers))

    def dating(entry: Entry) -> bool:
        return matters(entry.image.target) or is_small(entry)

    return dating if with_drivers else None


def judge_member(question: Question, member: Member) -> Judgement:
    return with_binary(partial(judge, question), dating_for(question.fleet.gpus), member)


def judge(question: Question, binary: Binary) -> Judgement:
    ignore = Ignore(question.ignore)
    ignored = {unit: None for unit in binary.units if ignore.globs and _is_ignored(unit, ignore)}
    verdicts: dict[Gpu, Verdict] = {}
    notes: dict[str, list[Gpu]] = {}
    loaded: set[tuple[Unit, Image | None]] = set()
    is_ones_own = not binary.vendor and not question.leniency.outright
    for gpu in (gpu for gpu in question.fleet.gpus if runs_on(binary.cpu, gpu)):
        answers = loading(binary.units, gpu)
        loads = {unit: answer for unit, answer in answers.loads.items() if unit not in ignored}
        loaded.update(
            (unit, each.image) for unit, each in answers.loads.items() if each.outcome is not Outcome.FAILS
        )
        verdicts[gpu] = _verdict(question, binary, loads, gpu)
        if is_ones_own:
            policy = question.fleet.policy
            for note in cautions(loads, gpu, answers.late, policy, thorough=question.as_planned):
                notes.setdefault(note, []).append(gpu)
    warnings = [f"{binary.location} on {listed(where)}: {note}" for note, where in notes.items()]
    if is_ones_own and question.as_planned:
        from archgen._check.stubs import stub_warnings

        warnings += (f"{binary.location}: {text}" for text in stub_warnings(binary, list(verdicts)))
    return Judgement(
        binary.location,
        verdicts,
        binary.form,
        binary.cpu,
        binary.vendor,
        len(binary.units),
        any(unit not in ignored and not unit.is_empty() for unit in binary.units),
        sizes(binary.units, loaded),
        tuple(map(one_line, warnings)),
        tuple(f"{binary.location}: {unit.name}" for unit in ignored),
        frozenset(ignore.used),
    )


def sizes(units: Iterable[Unit], loaded: set[tuple[Unit, Image | None]]) -> dict[Target, TargetSize]:
    images, stored, used = Counter[Target](), Counter[Target](), Counter[Target]()
    for unit in units:
        for entry in unit.container.entries:
            images[entry.image.target] += 1
            stored[entry.image.target] += entry.size
    for unit, image in loaded:
        if image:
            used[image.target] += unit.entry_of(image).size
    return {target: TargetSize(images[target], stored[target], used[target]) for target in sorted(images)}


def outcomes_of(loads: Iterable[tuple[Unit, Load]]) -> set[Outcome]:
    """An empty unit is never loaded, so it is neither a pass nor a failure."""
    found: set[Outcome] = set()
    for unit, answer in loads:
        if answer.outcome not in found and not unit.is_empty():
            found.add(answer.outcome)
    return found


def _is_ignored(unit: Unit, ignore: Ignore) -> bool:
    return (ignore.matches(unit.source_name) or ignore.matches(unit.host.member)) and not unit.is_empty()


def _verdict(question: Question, binary: Binary, loads: dict[Unit, Load], gpu: Gpu) -> Verdict:
    signs = Signs(loads, gpu, binary.vendor)
    alike: dict[tuple[Load, tuple[Image, ...], Role, Sign | None], list[Unit]] = {}
    native = [(unit, answer) for unit, answer in loads.items() if answer.outcome in NATIVE]
    for unit, answer in loads.items():
        if answer.outcome not in NATIVE:
            alike.setdefault((answer, unit.images, unit.role, signs.of(unit)), []).append(unit)
    findings = [
        finding
        for (answer, _, _, sign), units in alike.items()
        if (finding := _finding(question, binary, gpu, answer, sign, units))
    ]
    outcomes = outcomes_of(native)
    chosen = {answer.image for _, answer in native} | {
        answer.image for answer, _, _, sign in alike if not sign
    }
    runtimes = runtime_demands(binary.libraries)
    for name, demand in runtimes.items():
        if refusal := unmet(f"it links {name}: that", demand, gpu):
            sign = Sign.VENDOR if binary.vendor and binary.vendor.use == "tool" else None
            cure = runtime_remedy(demand, gpu)
            findings.append(
                Finding(
                    refusal.cause,
                    refusal.outcome,
                    binary.location,
                    gpu,
                    refusal.reason,
                    cure,
                    sign=sign,
                    needs=demand.floor.cuda,
                )
            )
    if (outcomes or findings) and not any(
        each.outcome is Outcome.FAILS and not each.sign for each in findings
    ):
        findings += mixed_toolkits(binary, gpu)
    if question.as_planned:
        passing = [each for each in loads.items() if accepts(question.fleet.policy, each[1].outcome)]
        for code, outcome, reason, cure, units in departures(passing, gpu, binary.cpu, question.fleet):
            findings.append(
                Finding(code, outcome, binary.location, gpu, reason, cure, _labels(units), _targets(units[0]))
            )
    findings += (
        Finding(each.cause, Outcome.UNKNOWN, binary.location, gpu, each.fact, each.remedy)
        for each in binary.unread[:_MOST_UNREAD]
    )
    needs = [*runtimes.values(), *(demand for image in chosen if image for demand in demands(image))]
    return Verdict(frozenset(outcomes), tuple(findings), highest(demand.floor for demand in needs))


def _finding(
    question: Question, binary: Binary, gpu: Gpu, answer: Load, sign: Sign | None, units: list[Unit]
) -> Finding | None:
    coded = (unit for unit in units if not unit.is_empty())
    # Naming costs a decompression, and NVIDIA's libraries have thousands of units that are never reported.
    for_good = sign in (Sign.VENDOR, Sign.OUTSIDE) and question.leniency.excuses(
        sign, answer.cause, answer.outcome
    )
    units = list(islice(coded, 1) if for_good else coded)
    if not units:
        return None
    finding = Finding(answer.cause, answer.outcome, binary.location, gpu, answer.reason, "", sign=sign)
    if for_good:
        return finding
    first, floor = units[0], highest(each.floor for each in demands(answer.image)) if answer.image else None
    editable = (
        not question.for_repair
        and first.role not in OUTSIDE_SECTIONS
        and first.host.form in (Form.ELF, Form.FATBIN)
        and not first.host.layout.why_rigid()
    )
    product = binary.vendor.product if binary.vendor else ""
    cure = remedy(
        Case(first.images, gpu, question.fleet.policy, answer, first.toolkit(), first.role, editable, product)
    )
    return finding._replace(
        remedy=cure.replace(REPAIR, f"unpack it and {REPAIR}") if is_in_a_package(binary.location) else cure,
        units=_labels(units),
        targets=_targets(first),
        repairable=REPAIR in cure,
        toolkit=first.toolkit(),
        needs=floor and floor.cuda,
    )


def _labels(units: list[Unit]) -> tuple[Label, ...]:
    def kernels(unit: Unit) -> Iterator[str]:
        yield from islice(dict.fromkeys(map(short_name, unit.kernels())), _KERNEL_NAMES)

    return tuple(
        Label(unit.name, unit.identity, tuple(kernels(unit)) if index < _UNITS_WITH_KERNEL_NAMES else ())
        for index, unit in enumerate(units)
    )


def _targets(unit: Unit) -> tuple[str, ...]:
    return tuple(map(str, targets_of(unit.images)))
