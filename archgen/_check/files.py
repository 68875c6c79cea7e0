"""Judge one file on one GPU. Nothing is excused here."""

from collections.abc import Iterator
from typing import NamedTuple

from archgen._catalog.drivers import Floor, cubin_floor, driver_is_known, highest, meets
from archgen._model.code import NATIVE, Cause, Kind, Load, Outcome
from archgen._model.facts import FileFacts, UnitGroup
from archgen._model.findings import Excuse, ExcuseKind, Finding
from archgen._model.fleet import Gpu
from archgen._rule import demands
from archgen._rule.hosts import runtime_demands
from archgen._rule.images import unmet
from archgen._rule.links import loading

_MOST_UNREAD = 20


class FileVerdict(NamedTuple):
    """What one GPU makes of one file."""

    file: FileFacts
    gpu: Gpu
    loads: dict[UnitGroup, Load]
    links_at_load: bool
    findings: tuple[Finding, ...]
    excused: tuple[Finding, ...] = ()
    unused: Excuse | None = None  # why the GPU has no use for the file as a whole

    @property
    def native_outcomes(self) -> set[Outcome]:
        """Of the units that load without JIT. An empty unit is never loaded, so it does not count."""
        if self.unused and self.unused.kind is ExcuseKind.CACHED_COPY:
            return set()
        return {
            load.outcome for group, load in self.loads.items() if group.has_code and load.outcome in NATIVE
        }

    @property
    def floor(self) -> Floor | None:
        """The least driver for the code that is meant for this GPU."""
        if self.unused:
            return None
        images = {load.image for load in self.loads.values() if load.outcome in NATIVE}
        images |= {finding.image for finding in self.findings}
        floors = [demand.floor for image in images if image for demand in demands(image)]
        floors += (demand.floor for demand in runtime_demands(self.file.links).values())
        return highest(floors)


def judge_file(file: FileFacts, row: Gpu, gpu: Gpu | None = None) -> FileVerdict:
    """`gpu` is the row as the file meets it, where a container image brings a newer driver of its own."""
    gpu = gpu or row
    loaded = loading(file.groups, gpu)
    loads = {group: load for group, load in loaded.loads.items() if not group.is_ignored}
    findings = [
        _of_group(file, row, group, load)
        for group, load in loads.items()
        if group.has_code and load.outcome not in NATIVE
    ]
    findings += _of_runtimes(file, row, gpu)
    if findings or file.has_code:
        findings += _of_mixed_toolkits(file, row, gpu)
    findings += (Finding.of_unread(file, unread, row) for unread in file.unread[:_MOST_UNREAD])
    return FileVerdict(
        file=file, gpu=row, loads=loads, links_at_load=loaded.links_at_load, findings=tuple(findings)
    )


def floor_of(finding: Finding) -> Floor | None:
    """The driver that the code of a finding asks for."""
    if finding.image:
        return highest(demand.floor for demand in demands(finding.image))
    return cubin_floor(finding.needs) if finding.needs else None


def _of_group(file: FileFacts, row: Gpu, group: UnitGroup, load: Load) -> Finding:
    floor = highest(demand.floor for demand in demands(load.image)) if load.image else None
    return Finding(
        cause=load.cause,
        outcome=load.outcome,
        file=file,
        gpu=row,
        reason=load.reason,
        group=group,
        units=group.units,
        image=load.image,
        needs=floor.cuda if floor else None,
    )


def _of_runtimes(file: FileFacts, row: Gpu, gpu: Gpu) -> Iterator[Finding]:
    for name, demand in runtime_demands(file.links).items():
        if refusal := unmet(f"it links {name}: that", demand, gpu):
            yield Finding(refusal.cause, refusal.outcome, file, row, refusal.reason, needs=demand.floor.cuda)


def _of_mixed_toolkits(file: FileFacts, row: Gpu, gpu: Gpu) -> list[Finding]:
    """An empty unit, such as a link's stub, is all that shows which toolkit's runtime came with a file."""
    if not driver_is_known(gpu):
        return []
    for group in file.groups:
        has_cubin = any(image.target.kind is Kind.CUBIN for image in group.images)
        if group.has_code or not has_cubin or group.toolkit is None:
            continue
        floor = cubin_floor(group.toolkit)
        if not meets(gpu, floor):
            reason = f"CUDA {group.toolkit} had a part in building it, and its runtime needs {floor}"
            finding = Finding(Cause.MIXED_TOOLKITS, Outcome.UNKNOWN, file, row, reason)
            return [finding._replace(units=group.units[:1], needs=group.toolkit)]
    return []
