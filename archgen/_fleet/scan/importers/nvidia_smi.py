"""`nvidia-smi` as a list, a table, a query and XML; its CSV is a spreadsheet like any other."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from archgen._base.errors import ArchgenError, CannotTellError
from archgen._base.phrases import shortened
from archgen._fleet.scan.importers.ledger import Ledger
from archgen._fleet.scan.records import GpuRecord, Reading, all_of, driver_in, known, pci_device
from archgen._model.versions import Release

LISTED = re.compile(r'(?im)^[ \t"]*GPU \d+: (.*?)(?: \(UUID: [^)\n]*\))?[ \t"]*$')
BANNER = re.compile(r"(?im)^[ \t]*\| NVIDIA-SMI .*?(?:Driver|KMD) Version *: *(\S+)|^[ \t]*\| GPU +Name ")
QUERY = re.compile(r"(?m)^[ \t]*=+NVSMI LOG=+")
XML = re.compile(r"<nvidia_smi_log>")
TROUBLE = re.compile(
    r"(?im)^[ \t]*(?:Failed to initialize NVML|NVML library version|NVIDIA-SMI (?:has failed|couldn't)"
    r"|Unable to determine|Failed to properly shut down|Field \S+ is not a valid field"
    r"|(?P<none>No devices (?:were )?found|.{0,80}(?:nvidia-smi'?: (?:command )?not found"
    r"|command not found: nvidia-smi|No such file or directory: b?'nvidia-smi')|non-zero return code$))"
)
MIG_SLICE = re.compile(r'(?i)[\s"]*MIG .*Device')  # of the GPU above it

_TABLE_ROW = re.compile(
    r"(?i)\s*\| +\d+ +(\S.*?) +(?:On|Off|N/A|TCC|WDDM|MCDM|ERR!) *\| *(?:[0-9a-f]+:\S+|N/A)"
)
# All of a table but a GPU's row, which has an index and a bus id.
_TABLE_FRAME = re.compile(
    r"(?i)\s*(?:\+|\|(?! +\d+ .*[0-9a-f]{2}:[0-9a-f]{2}\.\d)|\w{3} \w{3} +\d+ [\d:]+ \d{4})"
)
_QUERY_LINE = re.compile(r"\s|GPU [0-9A-Fa-f:.]+\s*$|[A-Z][\w ]+  : |HIC Info")


def read_list(ledger: Ledger) -> Iterator[Reading]:
    ledger.matching(MIG_SLICE)
    return (GpuRecord(match[1], place, from_driver=True) for place, match in ledger.matching(LISTED))


def read_table(ledger: Ledger) -> Iterator[Reading]:
    machine, rows = GpuRecord("", ledger.place, from_driver=True), 0
    for number, line in ledger.lines():
        if (banner := BANNER.match(line)) and banner[1]:
            machine = _machine(banner[1], line.partition("CUDA")[2], ledger.take(number))
        elif row := _TABLE_ROW.match(line):
            rows += 1
            yield machine._replace(name=row[1], place=ledger.take(number))
        elif _TABLE_FRAME.match(line):
            ledger.take(number)
    if not rows:
        yield ArchgenError("the nvidia-smi table has no GPU rows", place=ledger.place, hint="paste all of it")


def read_query(ledger: Ledger) -> Iterator[Reading]:
    def field(name: str, text: str) -> str:
        match = re.search(rf"(?m)^\s*{name} +: (.*)", text)
        return known(match[1]) if match else ""

    for place, log in ledger.blocks(QUERY, _QUERY_LINE):
        head, *gpus = re.split(r"(?m)^\s*GPU [0-9A-Fa-f:.]+\s*$", log)
        driver = field("KMD Version", head) or field("Driver Version", head)
        machine = _machine(driver, field("CUDA UMD Version", head) or field("CUDA Version", head), place)
        found = (
            machine._replace(name=field("Product Name", gpu), pci_id=pci_device(field("Device Id", gpu)))
            for gpu in gpus
        )
        yield from all_of(field("Attached GPUs", head) or "1", found, place)


def read_xml(ledger: Ledger) -> Iterator[Reading]:
    ledger.matching(re.compile(r"\s*<[?!](?!.*<nvidia_smi_log>)"))
    for place, text in ledger.blocks(
        re.compile(r"\s*(<.*)?<nvidia_smi_log>"), re.compile(""), "</nvidia_smi_log>"
    ):
        try:
            # Only the element itself is parsed, so a DOCTYPE's entities are never expanded.
            log = ElementTree.fromstring(text[text.index("<nvidia_smi_log>") :])
        except ElementTree.ParseError as error:
            fact = f"the XML is cut short or damaged ({error})"
            raise ArchgenError(fact, place=place, hint="save it again") from None
        driver = log.findtext("kmd_version") or log.findtext("driver_version") or ""
        machine = _machine(
            driver, log.findtext("cuda_umd_version") or log.findtext("cuda_version") or "", place
        )
        found = (
            machine._replace(
                name=known(gpu.findtext("product_name")),
                pci_id=pci_device(gpu.findtext("pci/pci_device_id") or ""),
            )
            for gpu in log.iterfind("gpu")
        )
        yield from all_of(log.findtext("attached_gpus"), found, place)


def read_trouble(ledger: Ledger) -> Iterator[Reading]:
    """NVML's errors arrive on stdout, where other tools have taken them for an architecture."""
    for place, match in ledger.matching(TROUBLE):
        hint = "repair the driver there (after an update, reboot) and scan again, or use `lspci -nn`"
        if "valid field" in match[0]:
            hint = "that driver is older: run `nvidia-smi --query-gpu=name,driver_version --format=csv`"
        if not match["none"] and "library version:" not in match.string:
            fact = f"nvidia-smi failed: {shortened(match.string.strip(), 120)}"
            yield CannotTellError(fact, place=place, hint=hint)


def _machine(driver: str, cuda: str, place: str) -> GpuRecord:
    """What the GPUs of one report share."""
    level = re.search(r"([0-9]{1,2})\.([0-9]{1,2})", cuda)
    release = Release(int(level[1]), int(level[2])) if level else None
    return GpuRecord("", place, driver=driver_in(driver, place), cuda_level=release, from_driver=True)
