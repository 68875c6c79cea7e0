"""This machine's GPUs, from NVML and from the CUDA driver itself."""

import platform
from collections.abc import Iterator

from archgen._base.errors import CannotTellError
from archgen._base.phrases import counted
from archgen._fleet.scan.records import GpuRecord, Note, Reading, known, pci_device
from archgen._gpu import nvml
from archgen._gpu.driver import probe_driver
from archgen._model.versions import parse_driver

PLACE = "this machine"


def local_gpus() -> Iterator[Reading]:
    """NVML lists whole cards, even under MIG. The driver, which loads the code, decides their capability."""
    probe = probe_driver(every_gpu=True)
    by_uuid = {device.uuid: device for device in probe.devices}  # MIG slices carry their card's UUID
    try:
        version, cards, closed = nvml.machine()
    except nvml.UnavailableError as error:
        if not by_uuid:
            hint = "with no working NVIDIA driver here, name the GPUs with --gpu NAME or --fleet FILE"
            hint = f"{probe.known_error.remedy}; {hint}" if probe.known_error else hint
            yield CannotTellError(
                f"no GPU was found (NVML: {error.fact}; CUDA: {probe.error})", place=PLACE, hint=hint
            )
        version, cards, closed = nvml.Machine()
    except CannotTellError as error:
        yield error
        return
    base = GpuRecord(
        "",
        PLACE,
        driver=parse_driver(version) if known(version) else None,
        cuda_level=probe.level,
        cpu=platform.machine(),
        from_driver=True,
    )
    listed = {card.uuid for card in cards}
    for card in cards:
        device = by_uuid.get(card.uuid)
        if device and card.capability not in (None, device.capability):
            yield Note(
                f"NVML says {card.capability} and the CUDA driver {device.capability}, which is used",
                card.name,
            )
        yield base._replace(
            name=card.name or (device.name if device else ""),
            capability=device.capability if device else card.capability,
            pci_id=pci_device(f"{card.pci_id:08x}"),
            from_cuda=device is not None,
        )
    others = [device for device in by_uuid.values() if not cards or (closed and device.uuid not in listed)]
    yield from (base._replace(name=each.name, capability=each.capability, from_cuda=True) for each in others)
    if closed > len(others):
        yield Note(f"left out {counted(closed - len(others), 'GPU')} that this process may not open", PLACE)
