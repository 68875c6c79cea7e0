"""This machine's GPUs, from NVML and from the CUDA driver itself."""

import platform
from collections.abc import Iterator

from archgen._base.errors import CannotTellError
from archgen._base.phrases import counted
from archgen._fleet.scan.records import GpuRecord, Reading, ScanWarning, pci_device, stated
from archgen._gpu import nvml
from archgen._gpu.driver import probe_driver
from archgen._model.versions import parse_driver

PLACE = "this machine"


def local_gpus() -> Iterator[Reading]:
    """Yield a record for each physical GPU.

    The list comes from NVML, which shows whole cards even under MIG. The capability comes from the CUDA
    driver where possible, because the driver is what loads the code.
    """
    probe = probe_driver(every_gpu=True)
    devices = {device.uuid: device for device in probe.devices}  # MIG slices carry their card's UUID.
    try:
        version, cards, closed_count = nvml.machine()
    except nvml.UnavailableError as error:
        if not devices:
            fact = f"no GPU was found (NVML: {error.fact}; CUDA: {probe.error})"
            hint = "with no working NVIDIA driver here, name the GPUs with --gpu NAME or --fleet FILE"
            if probe.known_error:
                hint = f"{probe.known_error.remedy}; {hint}"
            yield CannotTellError(fact, place=PLACE, hint=hint)
        version, cards, closed_count = nvml.Machine()
    except CannotTellError as error:
        yield error
        return

    template = GpuRecord(
        name="",
        place=PLACE,
        driver=parse_driver(version) if stated(version) else None,
        cuda_level=probe.level,
        cpu=platform.machine(),
        from_driver=True,
    )
    for card in cards:
        record = template._replace(
            name=card.name, capability=card.capability, pci_id=pci_device(f"{card.pci_id:08x}")
        )
        if device := devices.get(card.uuid):
            if card.capability not in (None, device.capability):
                text = f"NVML says {card.capability} and the CUDA driver {device.capability}, which is used"
                yield ScanWarning(text, card.name)
            name = card.name or device.name
            record = record._replace(name=name, capability=device.capability, from_cuda=True)
        yield record

    # The CUDA driver stands in for NVML where NVML lists no card, or may not open some.
    cuda_only = []
    if not cards or closed_count:
        nvml_uuids = {card.uuid for card in cards}
        cuda_only = [device for device in devices.values() if device.uuid not in nvml_uuids]
    for device in cuda_only:
        yield template._replace(name=device.name, capability=device.capability, from_cuda=True)
    left_out = closed_count - len(cuda_only)
    if left_out > 0:
        yield ScanWarning(f"left out {counted(left_out, 'GPU')} that this process may not open", PLACE)
