"""Kubernetes ResourceSlices, which NVIDIA's DRA driver publishes."""

import re
from collections.abc import Iterator
from typing import Any

from archgen._base.errors import at
from archgen._fleet.scan.importers.json_values import list_at, text_at, value_at
from archgen._fleet.scan.records import GpuRecord, Reading, driver_in
from archgen._model.versions import parse_capability


def read(resource_slice: Any, place: str, counted_cards: set[str]) -> Iterator[Reading]:
    """Yield the cards that are not in `counted_cards` yet, and add them to it.

    One card may be offered several times: whole, as MIG slices, and for pass-through.
    """
    if value_at(resource_slice, "spec", "driver") not in ("gpu.nvidia.com", None):
        return
    host = text_at(resource_slice, "spec", "nodeName") or text_at(resource_slice, "spec", "pool", "name")
    place = f"{place}: node {host}"
    numbered_devices = list(enumerate(list_at(resource_slice, "spec", "devices")))
    # A pass-through device says the least about its card, so it comes last.
    numbered_devices.sort(key=lambda numbered: _attribute(numbered[1], "type") == "vfio")
    for index, device in numbered_devices:
        card_id = _attribute(device, "parentUUID", "uuid") or text_at(device, "name") or index
        identities = {f"{host}/{card_id}"}
        if bus_id := _attribute(device, "resource.kubernetes.io/pciBusID", "pcieBusID"):
            identities.add(f"{host}/{bus_id}")
        is_new = counted_cards.isdisjoint(identities)
        counted_cards.update(identities)
        if is_new:
            yield _gpu_record(device, place, host)


def _gpu_record(device: Any, place: str, host: str) -> GpuRecord:
    # Both values are semantic versions: 9.0 is written 9.0.0, and 580.65.06 is written 580.65.6.
    capability = ".".join(_attribute(device, "cudaComputeCapability").split(".")[:2])
    driver = re.sub(r"\.(\d)(?=\.|$)", r".0\1", _attribute(device, "driverVersion"))
    with at(place):
        return GpuRecord(
            name=_attribute(device, "productName"),
            place=place,
            host=host,
            capability=parse_capability(capability) if capability else None,
            driver=driver_in(driver, place),
            from_driver=True,
        )


def _attribute(device: Any, *keys: str) -> str:
    """Return the value of the first of these attributes that the device has."""
    attributes = value_at(device, "basic", "attributes") or value_at(device, "attributes")
    for key in keys:
        if value := text_at(attributes, key, "string") or text_at(attributes, key, "version"):
            return value
    return ""
