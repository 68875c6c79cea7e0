"""The report of PyTorch's `python -m torch.utils.collect_env`, which bug reports carry."""

import re
from collections.abc import Iterator

from archgen._base.errors import CannotTellError
from archgen._fleet.scan.importers.input_lines import InputLines
from archgen._fleet.scan.importers.nvidia_smi import LISTED
from archgen._fleet.scan.records import GpuRecord, Reading, ScanWarning, driver_in

REPORT = re.compile(r"(?m)^GPU models and configuration *:")

# People start their copy of the report at any of these lines.
_STARTS = (
    re.compile("(?m)^Collecting environment information"),
    re.compile("(?m)^PyTorch version *:"),
    REPORT,
)
# The lines of a report: its own fields, lscpu's fields, paths and packages. vLLM's version of the report
# adds headings, environment variables and the GPUs' topology.
_MEMBER = re.compile(
    r"\s|(?:[A-Z]|cuDNN|vLLM)[\w ()/.,+-]*:|\[(?:pip|conda)|/|[A-Z]:\\|=|\w+=|(?:GPU|NIC)\d+\s"
)
_NO_VALUE = re.compile(r"Could not collect|No CUDA|N/A")


def read(lines: InputLines) -> Iterator[Reading]:
    text = lines.remaining_text()
    start = next(pattern for pattern in _STARTS if pattern.search(text))
    for place, report in lines.take_blocks(start, _MEMBER):
        models = _field("GPU models and configuration", report)
        # The field names one GPU itself. Several GPUs are listed in the lines below it.
        names = [models] if models else LISTED.findall(report)
        if models == "No CUDA":
            yield ScanWarning("taken to have no GPU, as PyTorch finds none", place)
        elif not names or _NO_VALUE.match(models):
            hint = "add the output of `nvidia-smi -L` or `lspci -nn` from that machine instead"
            yield CannotTellError("collect_env could not list the GPUs", place=place, hint=hint)
        else:
            driver = driver_in(_NO_VALUE.sub("", _field("Nvidia driver version", report)), place)
            cpu = _cpu(report)
            for listed_name in names:
                name = re.sub(r"^GPU \d+: ", "", listed_name)
                yield GpuRecord(name=name, place=place, driver=driver, cpu=cpu, from_driver=True)


def _cpu(report: str) -> str:
    """Return the CPU from lscpu's field, or else from the end of `OS: Ubuntu 22.04 (x86_64)`."""
    if architecture := _field("Architecture", report):
        return architecture
    match = re.search(r"\((\w+)\)$", _field("OS", report))
    return match[1] if match else ""


def _field(name: str, report: str) -> str:
    match = re.search(rf"(?m)^{name} *:(.*)", report)
    return match[1].strip() if match else ""
