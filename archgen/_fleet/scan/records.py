"""What an importer yields: GPUs as some tool described them, before anything is looked up."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from archgen._base.errors import ArchgenError, at
from archgen._model.versions import Capability, Driver, Release, parse_driver

NO_GPU = re.compile(r"(?i)0|no( gpus?)?|none|empty|cpu([ -]only)?")  # typed in place of a name


class GpuRecord(NamedTuple):
    name: str
    place: str
    host: str = ""
    gpus: int = 1
    capability: Capability | None = None
    driver: Driver | None = None
    pci_id: str = ""
    fuller_names: tuple[str, ...] = ()  # guesses that beat a vague `name` if they agree: Slurm's features
    cuda_level: Release | None = None
    from_cuda: bool = False  # the capability is the CUDA driver's own, not NVML's
    cpu: str = ""  # of its host, as the tool spells it
    from_driver: bool = False  # name and capability are as the driver gave them, and nobody typed them
    doubt: str = ""  # why `name` must not be looked up: only the user's alias can settle it


class Note(NamedTuple):
    """A warning. Those with the same text are said once, with all of their subjects."""

    text: str
    subject: str


class ColumnsUsed(NamedTuple):
    text: str
    subject: str


Reading = GpuRecord | Note | ColumnsUsed | ArchgenError


def unnamed(sign: str, place: str, host: str, cpu: str = "") -> GpuRecord:
    """What stands for a node that shows a sign of a GPU and names none. It stops the scan."""
    return GpuRecord(sign, place, host, cpu=cpu, doubt=f"a GPU has no model name: '{sign}' only suggests one")


def all_of(announced: str | None, found: Iterable[Reading], place: str) -> Iterator[Reading]:
    """A report's GPUs, held against the number that the report itself gives."""
    readings = list(found)
    yield from readings
    if announced and announced.isdecimal() and int(announced[:9]) > len(readings):
        fact = f"it announces {announced} GPUs and lists {len(readings)}"
        yield ArchgenError(fact, place=place, hint="give all of the output, for all of the GPUs")


def known(value: str | None) -> str:
    """Nothing for the many ways of writing "no value"."""
    text = (value or "").strip()
    no_value = r"(?i)\[.*\]|#?n/?a|<?none>?|\(?null\)?|\(blank\)|unknown[.a-z]*|tbd|err!|[-?\u2014]*"
    return "" if re.fullmatch(no_value, text) else text


def driver_in(text: str | None, place: str) -> Driver | None:
    version = known((text or "").partition("[")[0])  # from branch 610, a remark follows in brackets
    with at(place):
        return parse_driver(version) if version else None


def pci_device(text: str) -> str:
    """`2335` from nvidia-smi's `0x233510DE`."""
    match = re.fullmatch(r"(?:0x)?([0-9a-f]{4})10de", text.strip().lower())
    return match[1] if match else ""
