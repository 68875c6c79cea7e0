"""Kubernetes ResourceSlices, which NVIDIA's DRA driver publishes."""

import re
from collections.abc import Iterator
from typing import Any

from archgen._base.errors import at
from archgen._fleet.scan.importers.nested import list_at, text_at, value_at
from archgen._fleet.scan.records import GpuRecord, Reading, driver_in
from archgen._model.versions import parse_capability


def read(resource_slice: Any, place: str, cards: set[str]) -> Iterator[Reading]:
    """`cards` holds those already counted: one is offered whole, in MIG slices and for pass-through."""
    if value_at(resource_slice, "spec", "driver") not in ("gpu.nvidia.com", None):
        return
    host = text_at(resource_slice, "spec", "nodeName") or text_at(resource_slice, "spec", "pool", "name")
    place = f"{place}: node {host}"
    devices = list_at(resource_slice, "spec", "devices")
    # A pass-through device knows the least of its card, so it comes last.
    for index, device in sorted(enumerate(devices), key=lambda each: _attribute(each[1], "type") == "vfio"):
        card = _attribute(device, "parentUUID", "uuid") or text_at(device, "name") or index
        bus = _attribute(device, "resource.kubernetes.io/pciBusID", "pcieBusID")
        identities = {f"{host}/{each}" for each in (card, bus or card)}
        is_new = cards.isdisjoint(identities)
        cards |= identities
        if is_new:
            capability = ".".join(_attribute(device, "cudaComputeCapability").split(".")[:2])
            # Semantic versioning has dropped the zero of 580.65.06.
            driver = re.sub(r"\.(\d)(?=\.|$)", r".0\1", _attribute(device, "driverVersion"))
            with at(place):
                yield GpuRecord(
                    _attribute(device, "productName"),
                    place,
                    host,
                    capability=parse_capability(capability) if capability else None,
                    driver=driver_in(driver, place),
                    from_driver=True,
                )


def _attribute(device: Any, *keys: str) -> str:
    attributes = value_at(device, "basic", "attributes") or value_at(device, "attributes")
    values = (text_at(attributes, key, kind) for key in keys for kind in ("string", "version"))
    return next(filter(None, values), "")
