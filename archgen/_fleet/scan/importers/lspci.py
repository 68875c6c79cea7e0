"""`lspci -nn`, which works where no driver is installed."""

import re
from collections.abc import Iterator

from archgen._fleet.scan.importers.input_lines import InputLines
from archgen._fleet.scan.records import GpuRecord, Reading

DEVICE = re.compile(r'(?im)^[ \t"]*(?:[0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7] (.*?): (.*)')

_DETAIL = re.compile("\t")  # With -v or -k, indented lines follow each device.
# The class must be checked, because audio functions and NVSwitches are NVIDIA's too.
_GPU_CLASS = re.compile(r"(?i)\b03(?:0[02]|80)\b|VGA compatible controller|(?:3D|Display) controller")


def read(lines: InputLines) -> Iterator[Reading]:
    for place, block in lines.take_blocks(DEVICE, _DETAIL):
        first_line = block.partition("\n")[0]
        device_class, description = DEVICE.findall(first_line)[0]
        if not _GPU_CLASS.search(device_class) or not re.search(r"(?i)nvidia|\b10de:", description):
            continue
        match = re.search(r"(?i)(?:10de:|Device )([0-9a-f]{4})\b", description)
        pci_id = match[1] if match else ""
        name = re.sub(r"(?i)\[?10de:\w{4}\]?.*|\(rev .*|nvidia corporation", "", description).strip()
        if name.lower() in ("", "device") and pci_id:  # The host's pci.ids is older than the GPU.
            name = f"10de:{pci_id}"
        yield GpuRecord(name=name, place=place, pci_id=pci_id, from_driver=True)
