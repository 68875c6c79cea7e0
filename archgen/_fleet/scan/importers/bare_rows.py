"""`nvidia-smi --query-gpu` with no header, or a list of names; either may have counts."""

import re
from collections.abc import Iterator

from archgen._base.errors import ArchgenError, at
from archgen._catalog.architectures import is_tegra
from archgen._catalog.gpus import MAX_NAME_LENGTH, could_be_a_gpu, find
from archgen._fleet.counts import counted_name, counted_names
from archgen._fleet.hosts import expand
from archgen._fleet.scan.importers.headings import MAX_LINE, cells_of
from archgen._fleet.scan.importers.ledger import Ledger
from archgen._fleet.scan.records import GpuRecord, Reading, driver_in, known, pci_device
from archgen._fleet.scan.signs import is_another_makers, model_like_words
from archgen._model.versions import parse_capability

COUNTED_HEADER = re.compile(r"(?m)^ *\d+ name(?:, [\w. \[\]%]+)* *$")  # nvidia-smi's, after `sort | uniq -c`

_LINES_TRIED = 30
_BULLET = re.compile(r"\s*(?:[-*\u2022]|\d\d?[.)]) +")
_HOST_AND_COUNT = re.compile(r"\s*([a-z][\w.-]*(?:\d|\[[\d,-]+\]))\s+(\d+ ?[x\u00d7] ?[A-Za-z].*)")
_BRANDED = re.compile(r"(?i)(nvidia|tesla|geforce|quadro|grid|titan)[ -].*|.*(sxm|pcie|nvgpu).*")
_CAPABILITY = re.compile(r"[0-9]{1,2}[.,][0-9]")
_DRIVER = re.compile(r"[3-9][0-9]{2}\.[0-9]{1,3}\.[0-9]{1,3}|[4-9][0-9]{2}[.,][0-9]{1,3}")


def recognises(text: str) -> bool:
    """Not by a phrase, which may be the title of something else."""
    lines = text[:100_000].split("\n")[:_LINES_TRIED]
    names = (line for line in lines if len(line.split()) < 3 or counted_name(line).number)
    return any(_row(line, "") for line in lines) or any(
        model_like_words(line) and _unknown_names(line, "") for line in names
    )


def read(ledger: Ledger) -> Iterator[Reading]:
    ledger.matching(COUNTED_HEADER)
    for number, line in ledger.lines():
        place = f"{ledger.place}:{number}"
        if readings := _row(line, place) or _unknown_names(line, place):
            ledger.take(number)
            yield from readings


def _row(line: str, place: str) -> list[Reading]:
    if len(line) > MAX_LINE or line.lstrip().startswith("#"):
        return []
    line = _BULLET.sub("", line, count=1) if _BULLET.match(line) else line
    with at(place):
        if (hosted := _HOST_AND_COUNT.match(line)) and not find(hosted[1]):
            return [
                seen._replace(host=host)
                for host in expand(hosted[1])
                for seen in _sightings(hosted[2], place)
            ]
        parts = counted_names(line)
        counted = [name for name, number in parts if number is not None]
        is_list = any(map(find, counted)) and all(name in counted or find(name) for name, _ in parts)
        # `8 A100, 8.0` is a name and its capability, after uniq -c.
        if is_list and not any(_CAPABILITY.fullmatch(part.name) for part in parts[1:]):
            return list(_sightings(line, place))
        return _by_shape(line, place)


def _by_shape(line: str, place: str) -> list[Reading]:
    """With no header, each cell is known by its shape."""
    cells = list(filter(known, cells_of(line, next((each for each in "\t;" if each in line), ","))))
    first = counted_name(cells[0]) if cells else None
    if first and first.number:
        cells[0] = first.name
    capabilities, drivers = (list(filter(shape.fullmatch, cells)) for shape in (_CAPABILITY, _DRIVER))
    pci_ids = list(filter(None, map(pci_device, cells)))
    words = [cell for cell in cells if len(cell) <= MAX_NAME_LENGTH and re.search("[A-Za-z]", cell)]
    named = [
        cell
        for cell in words
        if find(cell) or (_BRANDED.fullmatch(cell) and re.search(r"\d", cell) and cells[1:])
    ]
    if not (named or capabilities or pci_ids):
        return []
    # 700.00 is a power limit, except on a Jetson, which has a driver 580.00 and draws far less.
    if not any(model and is_tegra(model.capability) for model in map(find, (*named, *capabilities))):
        drivers = [cell for cell in drivers if not re.fullmatch(r"\d+[.,]00", cell)]
    drivers = [cell for cell in drivers if cell.count(".") == 2] or drivers
    explained = len(named) + len(capabilities) + len(drivers) + len(pci_ids) == len(cells)
    from_nvidia_smi = ", " in line and all(map(_BRANDED.fullmatch, named))
    strays = [cell for cell in words if named and cell not in named and _may_be_a_name(cell)]
    if max(map(len, (named, capabilities, drivers))) > 1 or strays or not (explained or from_nvidia_smi):
        hint = "add a header line, such as host,gpu,count,driver; if there is one, give --column gpu=HEADER"
        return [ArchgenError("with no header, it is not clear what each column is", place=place, hint=hint)]
    # Beside a capability, the one other word is the name even if the catalogue lacks it.
    name = named[0] if named else words[0] if len(words) == 1 and capabilities and not pci_ids else ""
    return [
        GpuRecord(
            name,
            place,
            gpus=(first and first.number) or 1,
            capability=parse_capability(capabilities[0]) if capabilities else None,
            driver=driver_in(drivers[0], place) if drivers else None,
            pci_id=pci_ids[0] if pci_ids else "",
            from_driver=from_nvidia_smi,
        )
    ]


def _unknown_names(line: str, place: str) -> list[Reading]:
    """In a list of names, what looks like one is one, even on the first line."""
    name = _BULLET.sub("", line, count=1).strip()
    if len(name) > MAX_NAME_LENGTH or re.search("^#|:", name) or len(name.split()) > 8:
        return []
    is_name = model_like_words(name) or could_be_a_gpu(name) or is_another_makers(name)
    return list(_sightings(name, place)) if is_name else []


def _sightings(text: str, place: str) -> Iterator[GpuRecord]:
    return (
        GpuRecord(name, place, gpus=1 if number is None else number) for name, number in counted_names(text)
    )


def _may_be_a_name(cell: str) -> bool:
    """`H900` or `T4 (old)`, as against nvidia-smi's other fields: `P0`, `1410MHz`, a UUID."""
    return bool(re.match(r"(?!P\d+$)[A-Za-z]+ ?\d\w*(?: |$)", cell) and model_like_words(cell))
