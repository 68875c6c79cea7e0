"""The report of PyTorch's `python -m torch.utils.collect_env`, which bug reports carry."""

import re
from collections.abc import Iterator

from archgen._base.errors import CannotTellError
from archgen._fleet.scan.importers.ledger import Ledger
from archgen._fleet.scan.importers.nvidia_smi import LISTED
from archgen._fleet.scan.records import GpuRecord, Note, Reading, driver_in

REPORT = re.compile(r"(?m)^GPU models and configuration *:")

# People paste it from any of these lines on.
_STARTS = (
    re.compile("(?m)^Collecting environment information"),
    re.compile("(?m)^PyTorch version *:"),
    REPORT,
)
# Its fields, lscpu's, paths, packages; and the headings, variables and topology that vLLM's copy adds.
_MEMBER = re.compile(
    r"\s|(?:[A-Z]|cuDNN|vLLM)[\w ()/.,+-]*:|\[(?:pip|conda)|/|[A-Z]:\\|=|\w+=|(?:GPU|NIC)\d+\s"
)
_NO_VALUE = re.compile(r"Could not collect|No CUDA|N/A")


def read(ledger: Ledger) -> Iterator[Reading]:
    text = ledger.text()
    start = next(each for each in _STARTS if each.search(text))
    for place, report in ledger.blocks(start, _MEMBER):
        models = _field("GPU models and configuration", report)
        # One GPU is named in the field, and several in the lines below it.
        names = [models] if models else LISTED.findall(report)
        if models == "No CUDA":
            yield Note("taken to have no GPU, as PyTorch finds none", place)
        elif not names or _NO_VALUE.match(models):
            hint = "add the output of `nvidia-smi -L` or `lspci -nn` from that machine instead"
            yield CannotTellError("collect_env could not list the GPUs", place=place, hint=hint)
        else:
            driver = _NO_VALUE.sub("", _field("Nvidia driver version", report))
            system = re.search(r"\((\w+)\)$", _field("OS", report))
            cpu = _field("Architecture", report) or (system[1] if system else "")
            seen = GpuRecord("", place, driver=driver_in(driver, place), cpu=cpu, from_driver=True)
            yield from (seen._replace(name=re.sub(r"^GPU \d+: ", "", name)) for name in names)


def _field(name: str, report: str) -> str:
    match = re.search(rf"(?m)^{name} *:(.*)", report)
    return match[1].strip() if match else ""
