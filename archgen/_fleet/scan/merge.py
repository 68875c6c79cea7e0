"""Merge what the importers saw into the rows of a fleet, or say everything that stands in the way."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from archgen._base.errors import ArchgenError, CannotTellError, at
from archgen._base.phrases import listed
from archgen._fleet.hosts import MAX_HOSTS, count_hosts, fold, too_many_hosts
from archgen._fleet.names import Names
from archgen._fleet.scan.records import ColumnsUsed, GpuRecord, Note, Reading
from archgen._fleet.scan.settle import Question, settle, stated_cpu
from archgen._model.fleet import Fleet, Gpu

MAX_SIGHTINGS = 2_000_000
_MOST_ERRORS = 30

_Rows = Counter[Gpu]  # each with no count of its own
_Views = dict[str, dict[int, _Rows]]  # of each host, by each input


class Scan(NamedTuple):
    gpus: tuple[Gpu, ...]
    warnings: tuple[str, ...]
    errors: tuple[ArchgenError, ...]
    columns: tuple[str, ...]  # which of each table's were read


class _Open(NamedTuple):
    input: int
    seen: GpuRecord
    question: Question


def scan_local() -> Fleet:
    from archgen._fleet.scan.local import PLACE, local_gpus

    result = merge([local_gpus()], {})
    if result.errors:
        raise result.errors[0]
    return Fleet(result.gpus, source=PLACE, warnings=result.warnings)


def merge(inputs: Iterable[Iterable[Reading]], aliases: Mapping[str, str]) -> Scan:
    names = Names(aliases)
    errors, notes, columns, questions = list[ArchgenError](), list[Note](), list[ColumnsUsed](), list[_Open]()
    views: _Views = {}
    cpus: dict[str, set[str]] = {}  # of each host, from whichever inputs say
    settled: dict[GpuRecord, tuple[Gpu | Question | None, str | None]] = {}
    for index, reading in _readings(inputs):
        if isinstance(reading, Note):
            notes.append(reading)
        elif isinstance(reading, ColumnsUsed):
            columns.append(reading)
        elif isinstance(reading, ArchgenError):
            errors.append(reading)
        else:
            kind = reading._replace(place="", host="", gpus=1)
            if kind not in settled:
                settled[kind] = settle(kind, names, notes), stated_cpu(kind, notes)
            answer, cpu = settled[kind]
            if cpu and reading.host:
                cpus.setdefault(reading.host, set()).add(cpu)
            if isinstance(answer, Gpu):
                views.setdefault(reading.host, {}).setdefault(index, Counter())[answer] += reading.gpus
            elif answer:
                questions.append(_Open(index, reading, answer))
    errors += _unanswered(questions, views)
    if not errors and not views:
        hint = "check that the input covers the GPU hosts"
        errors.append(CannotTellError("no NVIDIA GPU was found", hint=hint))
    gpus = _rows(views, cpus, notes)
    return Scan(gpus, _grouped(notes), tuple(errors), _grouped(columns))


def _readings(inputs: Iterable[Iterable[Reading]]) -> Iterator[tuple[int, Reading]]:
    spellings: dict[str, str] = {}  # of each host, the first
    numbered = ((index, reading) for index, readings in enumerate(inputs) for reading in readings)
    for total, (index, reading) in enumerate(numbered):
        if total > MAX_SIGHTINGS:
            fact = f"the inventory is past the limit of {MAX_SIGHTINGS:,} rows"
            raise ArchgenError(fact, hint="scan it in parts")
        if not isinstance(reading, GpuRecord):
            yield index, reading
        elif reading.gpus:
            host = spellings.setdefault(reading.host.lower(), reading.host)
            if "[" in host or "]" in host:
                with at(reading.place):
                    count_hosts(host)  # or the fleet file would not open
            if len(spellings) > MAX_HOSTS:
                raise too_many_hosts(reading.place)
            yield index, reading._replace(host=host)


def _rows(views: _Views, cpus: dict[str, set[str]], notes: list[Note]) -> tuple[Gpu, ...]:
    counts, hosts = Counter[Gpu](), dict[Gpu, list[str]]()
    for host, view in views.items():
        if host and len({rows.total() for rows in view.values()}) > 1:
            notes.append(Note("the inputs disagree on how many GPUs it has", host))
        cpu, *other_cpus = cpus.get(host, {""})
        if other_cpus:
            notes.append(Note("the inputs disagree on its CPU, so its row states none", host))
        # With no host name, each input is taken for another machine.
        for rows in [_reconciled(list(view.values()))] if host else view.values():
            for row, count in rows.items():
                gpu = row._replace(cpu=None if other_cpus else cpu or row.cpu)
                counts[gpu] += count
                hosts.setdefault(gpu, []).append(host)
    ordered = sorted(
        counts,
        key=lambda gpu: (gpu.capability, gpu.name, gpu.driver or (), gpu.cuda_compat or (), gpu.cpu or ""),
    )
    return tuple(gpu._replace(count=counts[gpu], hosts=fold(filter(None, hosts[gpu]))) for gpu in ordered)


def _reconciled(views: list[_Rows]) -> _Rows:
    """One host in several inputs: for each capability, the view that knows the most. None is dropped."""
    if not views[1:]:
        return views[0]
    rows: _Rows = Counter()
    for capability in {gpu.capability for view in views for gpu in view}:
        shares = [
            Counter({gpu: n for gpu, n in view.items() if gpu.capability == capability}) for view in views
        ]
        best = max(shares, key=lambda share: (any(gpu.driver for gpu in share), share.total()))
        rows.update(best)
        # Inputs that disagree on the driver: the older may be the true one, so both stay.
        drivers = {gpu.driver for gpu in best}
        rows.update({gpu: 0 for share in shares for gpu in share if gpu.driver and gpu.driver not in drivers})
    return rows


def _unanswered(questions: list[_Open], views: _Views) -> Iterator[ArchgenError]:
    """A question is an error, unless another input names at least as many GPUs on that host."""
    unnamed = Counter[tuple[str, int]]()
    for index, seen, _ in questions:
        unnamed[seen.host, index] += seen.gpus
    left: dict[Question, list[GpuRecord]] = {}
    for index, seen, question in questions:
        view = views.get(seen.host, {}) if seen.host and question.others_may_answer else {}
        here = unnamed[seen.host, index] + view.get(index, Counter()).total()
        if not any(other != index and rows.total() >= here for other, rows in view.items()):
            left.setdefault(question, []).append(seen)

    for question, everywhere in list(left.items())[:_MOST_ERRORS]:
        hosts = fold(seen.host for seen in everywhere if seen.host)
        where = f" (on {listed(hosts)})" if hosts else ""
        yield ArchgenError(question.fact + where, place=everywhere[0].place, hint=question.hint)
    if rest := list(left.values())[_MOST_ERRORS:]:
        yield ArchgenError(f"more names are unknown: {listed(everywhere[0].name for everywhere in rest)}")


def _grouped(notes: Sequence[Note | ColumnsUsed]) -> tuple[str, ...]:
    subjects: dict[str, list[str]] = {}
    for note in notes:
        subjects.setdefault(note.text, []).append(note.subject)
    return tuple(f"{listed(each)}: {text}" for text, each in subjects.items())
