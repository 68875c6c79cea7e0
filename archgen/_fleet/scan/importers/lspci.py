"""`lspci -nn`, which works where no driver is installed."""

import re
from collections.abc import Iterator

from archgen._fleet.scan.importers.ledger import Ledger
from archgen._fleet.scan.records import GpuRecord, Reading

DEVICE = re.compile(r'(?im)^[ \t"]*(?:[0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7] (.*?): (.*)')

# Audio functions and NVSwitches have the same vendor.
_GPU_CLASS = re.compile(r"(?i)\b03(?:0[02]|80)\b|VGA compatible controller|(?:3D|Display) controller")


def read(ledger: Ledger) -> Iterator[Reading]:
    for place, block in ledger.blocks(DEVICE, re.compile("\t")):  # with the details of -v and -k
        ((kind, device),) = DEVICE.findall(block.partition("\n")[0])
        if _GPU_CLASS.search(kind) and re.search(r"(?i)nvidia|\b10de:", device):
            pci_id = re.search(r"(?i)(?:10de:|Device )([0-9a-f]{4})\b", device)
            name = re.sub(r"(?i)\[?10de:\w{4}\]?.*|\(rev .*|nvidia corporation", "", device).strip()
            if name.lower() in ("", "device") and pci_id:
                name = f"10de:{pci_id[1]}"
            yield GpuRecord(name, place, pci_id=pci_id[1] if pci_id else "", from_driver=True)
