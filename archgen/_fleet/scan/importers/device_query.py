"""What CUDA programs print of their devices: the deviceQuery sample, and ggml's banner in llama.cpp."""

import re
from collections.abc import Iterator

from archgen._base.errors import CannotTellError, at
from archgen._catalog.architectures import is_tegra
from archgen._fleet.scan.importers.ledger import Ledger
from archgen._fleet.scan.records import GpuRecord, Reading, all_of
from archgen._model.versions import parse_capability, parse_release

REPORT = re.compile(r'(?m)^ *(?:CUDA Device Query \(|Device \d+: ")')
GGML = re.compile(r"(?m)^(?:ggml_\w+: found (\d+) \w+ devices|[ \t]*Device \d+: .*, compute capability )")

_REPORT_FRAME = re.compile(
    r".*deviceQuery\w*(?:\.exe)? Starting|deviceQuery, CUDA Driver|Result = "
    r"|> Peer access| *CUDA Device Query \("
)
_FAILURE = re.compile(r"cuda\w+ returned \d+|-> ")
_DETECTED = re.compile(r"Detected (\d+) CUDA Capable")
_DEVICE = re.compile(r' *Device \d+: "')
_GGML_DEVICE = re.compile(r"\s*Device \d+: ([^,]*), (?:compute capability ([0-9.]+)|gfx)")
_GGML_LOG = re.compile(
    r"(?:ggml|llama|llm|load|print_info|system_info|build|main)\w*: (?!found \d+ \w+ devices|failed)"
)


def read(ledger: Ledger) -> Iterator[Reading]:
    ledger.matching(_REPORT_FRAME)
    if failure := ledger.matching(_FAILURE):
        fact = f"deviceQuery failed: {' '.join(match.string for _, match in failure)}"
        yield CannotTellError(
            fact, place=failure[0][0], hint="`archgen doctor --log FILE` explains the error"
        )
    announced = sum(int(match[1][:9]) for _, match in ledger.matching(_DETECTED))
    devices = [_device(place, block) for place, block in ledger.blocks(_DEVICE, re.compile(r"\s"))]
    yield from all_of(str(announced), devices, ledger.place)


def read_ggml(ledger: Ledger) -> Iterator[Reading]:
    ledger.matching(_GGML_LOG)
    with at(ledger.place):
        devices = [_from_cuda(match[1], match[2], place) for place, match in ledger.matching(_GGML_DEVICE)]
    announced = sum(int((match[1] or "1")[:9]) for _, match in ledger.matching(GGML))
    yield from all_of(str(announced), devices, ledger.place)


def _device(place: str, block: str) -> GpuRecord:
    capability = re.search(r"Major/Minor version number: +(\S+)", block)
    level = re.search(r"CUDA Driver Version[^:\d]*:? +(\d+\.\d+)", block)
    with at(place):
        seen = _from_cuda(block.split('"')[1], capability[1] if capability else None, place)
        # Elsewhere the level stands for a whole range of drivers, and a fleet file has no word for that.
        if level and seen.capability and is_tegra(seen.capability):
            return seen._replace(cuda_level=parse_release(level[1]))
    return seen


def _from_cuda(name: str, capability: str | None, place: str) -> GpuRecord:
    stated = parse_capability(capability) if capability else None
    return GpuRecord(name, place, capability=stated, from_cuda=True, from_driver=True)
