"""Merge the GPU records of all inputs into the rows of a fleet, and collect every error on the way."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from archgen._base.errors import ArchgenError, CannotTellError, at
from archgen._base.phrases import listed
from archgen._fleet.hosts import MAX_HOSTS, count_hosts, fold, too_many_hosts
from archgen._fleet.names import Names
from archgen._fleet.scan.identify import Unidentified, identify_gpu, stated_cpu
from archgen._fleet.scan.records import ColumnsUsed, GpuRecord, Reading, ScanWarning
from archgen._model.fleet import Fleet, Gpu
from archgen._model.versions import Capability

MAX_GPU_RECORDS = 2_000_000
_MAX_ERRORS = 30

# The Counter holds the number of GPUs. The `count` of each key is 0.
_GpuCounts = Counter[Gpu]
# By host name, and then by the index of the input. Records with no host name are under "".
_CountsByHost = dict[str, dict[int, _GpuCounts]]


class MergedInventory(NamedTuple):
    gpus: tuple[Gpu, ...]
    warnings: tuple[str, ...]
    errors: tuple[ArchgenError, ...]
    column_notes: tuple[str, ...]  # Which columns of each table were read.


class _UnidentifiedRecord(NamedTuple):
    input_index: int
    record: GpuRecord
    reason: Unidentified


def scan_local() -> Fleet:
    """Return the fleet that consists of this machine's GPUs."""
    from archgen._fleet.scan.local import PLACE, local_gpus

    inventory = merge([local_gpus()], aliases={})
    if inventory.errors:
        raise inventory.errors[0]
    return Fleet(inventory.gpus, source=PLACE, warnings=inventory.warnings)


def merge(inputs: Iterable[Iterable[Reading]], aliases: Mapping[str, str]) -> MergedInventory:
    """Identify the GPUs of all inputs and count them. A host that is in several inputs counts once."""
    names = Names(aliases)
    errors: list[ArchgenError] = []
    warnings: list[ScanWarning] = []
    columns: list[ColumnsUsed] = []
    unidentified: list[_UnidentifiedRecord] = []
    counts_by_host: _CountsByHost = {}
    cpus_by_host: dict[str, set[str]] = {}
    # A large inventory repeats a few descriptions, so each is identified once. This keeps its GPU and CPU.
    cache: dict[GpuRecord, tuple[Gpu | Unidentified | None, str | None]] = {}

    for input_index, reading in _checked_readings(inputs):
        if isinstance(reading, ScanWarning):
            warnings.append(reading)
        elif isinstance(reading, ColumnsUsed):
            columns.append(reading)
        elif isinstance(reading, ArchgenError):
            errors.append(reading)
        else:
            description = reading._replace(place="", host="", gpus=1)
            if description not in cache:
                gpu = identify_gpu(description, names, warnings)
                cache[description] = (gpu, stated_cpu(description, warnings))
            gpu, cpu = cache[description]
            if cpu and reading.host:
                cpus_by_host.setdefault(reading.host, set()).add(cpu)
            if isinstance(gpu, Gpu):
                counts_by_input = counts_by_host.setdefault(reading.host, {})
                counts_by_input.setdefault(input_index, Counter())[gpu] += reading.gpus
            elif isinstance(gpu, Unidentified):
                unidentified.append(_UnidentifiedRecord(input_index, reading, reason=gpu))

    errors += _unidentified_errors(unidentified, counts_by_host)
    if not errors and not counts_by_host:
        hint = "check that the input covers the GPU hosts"
        errors.append(CannotTellError("no NVIDIA GPU was found", hint=hint))
    gpus = _fleet_rows(counts_by_host, cpus_by_host, warnings)
    return MergedInventory(
        gpus=gpus,
        warnings=_grouped_by_text(warnings),
        errors=tuple(errors),
        column_notes=_grouped_by_text(columns),
    )


def _checked_readings(inputs: Iterable[Iterable[Reading]]) -> Iterator[tuple[int, Reading]]:
    """Yield each reading with the index of its input.

    This enforces the limits, drops records of 0 GPUs, and spells each host as it was first spelled.
    """
    first_spellings: dict[str, str] = {}
    total = 0
    for input_index, readings in enumerate(inputs):
        for reading in readings:
            if total > MAX_GPU_RECORDS:
                fact = f"the inventory is past the limit of {MAX_GPU_RECORDS:,} rows"
                raise ArchgenError(fact, hint="scan it in parts")
            total += 1
            if not isinstance(reading, GpuRecord):
                yield input_index, reading
            elif reading.gpus:
                host = first_spellings.setdefault(reading.host.lower(), reading.host)
                if "[" in host or "]" in host:
                    with at(reading.place):
                        count_hosts(host)  # Refuse a malformed range, or the fleet file would not open.
                if len(first_spellings) > MAX_HOSTS:
                    raise too_many_hosts(reading.place)
                yield input_index, reading._replace(host=host)


def _fleet_rows(
    counts_by_host: _CountsByHost, cpus_by_host: dict[str, set[str]], warnings: list[ScanWarning]
) -> tuple[Gpu, ...]:
    """Return one row for each kind of GPU, with its count and its hosts."""
    totals: _GpuCounts = Counter()
    hosts: dict[Gpu, list[str]] = {}
    for host, counts_by_input in counts_by_host.items():
        # With no host name, each input is taken for another machine.
        machines = list(counts_by_input.values())
        if host:
            if len({counts.total() for counts in machines}) > 1:
                warnings.append(ScanWarning("the inputs disagree on how many GPUs it has", host))
            machines = [_reconciled(machines)]
        cpu, *conflicting_cpus = cpus_by_host.get(host, {""})
        if conflicting_cpus:
            warnings.append(ScanWarning("the inputs disagree on its CPU, so its row states none", host))
        for counts in machines:
            for gpu, count in counts.items():
                row = gpu._replace(cpu=None if conflicting_cpus else cpu or gpu.cpu)
                totals[row] += count
                hosts.setdefault(row, []).append(host)
    rows = sorted(
        totals,
        key=lambda row: (row.capability, row.name, row.driver or (), row.cuda_compat or (), row.cpu or ""),
    )
    return tuple(row._replace(count=totals[row], hosts=fold(filter(None, hosts[row]))) for row in rows)


def _reconciled(inputs: list[_GpuCounts]) -> _GpuCounts:
    """Combine what several inputs say of one host, and drop no capability.

    For each capability, an input that states a driver is preferred, and then the one with the most GPUs.
    """
    if len(inputs) == 1:
        return inputs[0]
    combined: _GpuCounts = Counter()
    for capability in {gpu.capability for counts in inputs for gpu in counts}:
        candidates = [_with_capability(counts, capability) for counts in inputs]
        best = max(candidates, key=lambda counts: (any(gpu.driver for gpu in counts), counts.total()))
        combined.update(best)
        # Where inputs disagree on the driver, the older may be the true one. Both stay, one with count 0.
        best_drivers = {gpu.driver for gpu in best}
        for counts in candidates:
            for gpu in counts:
                if gpu.driver and gpu.driver not in best_drivers:
                    combined.setdefault(gpu, 0)
    return combined


def _with_capability(counts: _GpuCounts, capability: Capability) -> _GpuCounts:
    return Counter({gpu: count for gpu, count in counts.items() if gpu.capability == capability})


def _unidentified_errors(
    unidentified: list[_UnidentifiedRecord], counts_by_host: _CountsByHost
) -> Iterator[ArchgenError]:
    """An unidentified GPU is an error, unless another input names at least as many GPUs on its host."""
    unidentified_counts: Counter[tuple[str, int]] = Counter()
    for input_index, record, _ in unidentified:
        unidentified_counts[record.host, input_index] += record.gpus

    def is_named_by_another_input(host: str, input_index: int) -> bool:
        totals = {index: counts.total() for index, counts in counts_by_host.get(host, {}).items()}
        in_this_input = unidentified_counts[host, input_index] + totals.pop(input_index, 0)
        return any(total >= in_this_input for total in totals.values())

    records_by_reason: dict[Unidentified, list[GpuRecord]] = {}
    for input_index, record, reason in unidentified:
        if (
            record.host
            and reason.another_input_may_name
            and is_named_by_another_input(record.host, input_index)
        ):
            continue
        records_by_reason.setdefault(reason, []).append(record)

    groups = list(records_by_reason.items())
    for reason, records in groups[:_MAX_ERRORS]:
        hosts = fold(record.host for record in records if record.host)
        on_hosts = f" (on {listed(hosts)})" if hosts else ""
        yield ArchgenError(reason.fact + on_hosts, place=records[0].place, hint=reason.hint)
    if len(groups) > _MAX_ERRORS:
        more_names = [records[0].name for _, records in groups[_MAX_ERRORS:]]
        yield ArchgenError(f"more names are unknown: {listed(more_names)}")


def _grouped_by_text(messages: Sequence[ScanWarning | ColumnsUsed]) -> tuple[str, ...]:
    subjects_by_text: dict[str, list[str]] = {}
    for message in messages:
        subjects_by_text.setdefault(message.text, []).append(message.subject)
    return tuple(f"{listed(subjects)}: {text}" for text, subjects in subjects_by_text.items())
