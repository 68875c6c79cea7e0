"""The GPUs of a Kubernetes node, from its labels and resources."""

import re
from collections.abc import Iterator
from typing import Any

from archgen._base.errors import at
from archgen._base.phrases import counted
from archgen._catalog.gpus import find
from archgen._catalog.instances import Instance, instance_type
from archgen._fleet.counts import parse_count
from archgen._fleet.scan.importers.nested import list_at, text_at, texts_at
from archgen._fleet.scan.mig import PROFILE, whole_gpus
from archgen._fleet.scan.records import GpuRecord, Note, Reading, driver_in, unnamed
from archgen._fleet.scan.signs import is_another_makers
from archgen._model.versions import parse_capability

_CLOUD_LABELS = (  # name, count, maker
    ("cloud.google.com/gke-accelerator", "cloud.google.com/gke-accelerator-count", ""),
    *(
        (f"{prefix}-name", f"{prefix}-count", f"{prefix}-manufacturer")
        for prefix in (
            "karpenter.k8s.aws/instance-gpu",
            "eks.amazonaws.com/instance-gpu",
            "karpenter.azure.com/sku-gpu",
        )
    ),
)
_GPU_KEY = re.compile(
    r"(?i)(?<![a-z])(?<!no-)(?<!non-)(?:v?gpus?|accelerator)(?![a-z])[^/]*$|pci-(030._)?10de\."
)
_GPU_VALUE = re.compile(r"(?i)(?:nvidia|tesla)[-_].*\d.*|(?:[ahv]|g?[bh])\d00")
_GPU_RESOURCE = re.compile(r"(?i)gpu|^nvidia\.com/")
_NO = ("false", "no", "none", "0", "disabled")

_Labels = dict[str, str]


def read_node(node: Any, place: str) -> Iterator[Reading]:
    labels, host = texts_at(node, "metadata", "labels"), text_at(node, "metadata", "name")
    resources = texts_at(node, "status", "allocatable") | texts_at(node, "status", "capacity")
    place = f"{place}: node {host}"
    size = _first(labels, "node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type")
    cloud, instance = text_at(node, "spec", "providerID").partition("://")[0], instance_type(size)
    foreign = instance if instance and cloud not in ("", instance.cloud) else None
    instance = None if foreign else instance
    cpu = _first(labels, "kubernetes.io/arch", "beta.kubernetes.io/arch")
    cpu = cpu or text_at(node, "status", "nodeInfo", "architecture") or (instance.cpu if instance else "")

    name, count = _first(labels, "nvidia.com/gpu.product"), _first(labels, "nvidia.com/gpu.count")
    for name_key, count_key, maker_key in _CLOUD_LABELS:
        if _first(labels, maker_key).lower() in ("", "nvidia"):
            name, count = name or _first(labels, name_key), count or _first(labels, count_key)
    name = name or (instance.model if instance else _typed_name(labels))
    capability = _joined(labels, "nvidia.com/gpu.compute", "major", "minor")
    driver = _first(labels, "nvidia.com/cuda.driver-version.full")
    driver = driver or _joined(labels, "nvidia.com/cuda.driver", "major", "minor", "rev")
    with at(place):
        if name or capability:
            seen = GpuRecord(name, place, host, from_driver="nvidia.com/gpu.product" in labels, cpu=cpu)
        elif foreign:
            doubt = f"'{size}' has a {foreign.model} on {foreign.cloud}, but may mean anything on {cloud}"
            seen = GpuRecord(size, place, host, cpu=cpu, doubt=doubt)
        elif sign := _sign(labels, resources, list_at(node, "spec", "taints"), size):
            seen = unnamed(sign, place, host, cpu)
        else:
            return
        offered = _quantity(_first(resources, "nvidia.com/gpu", "nvidia.com/gpu.shared"))
        gpus = _cards(name, count, instance, offered, labels)
        yield seen._replace(
            gpus=gpus,
            capability=parse_capability(capability) if capability else None,
            driver=driver_in(driver, place),
        )
        turns = parse_count(_first(labels, "nvidia.com/gpu.replicas") or "0")
    if turns and not PROFILE.search(name) and (others := offered // turns - gpus) > 0:
        said = (
            f"it offers {counted(others, 'GPU')} more than its labels account for: they name one model a node"
        )
        yield Note(f"{said}; add its `nvidia-smi -L`", host)


def _cards(name: str, count: str, instance: Instance | None, offered: int, labels: _Labels) -> int:
    """A node offers each slice, and each turn on a shared card, as a GPU, so that number comes last."""
    if count:
        return whole_gpus(name, parse_count(count)) or 1  # a broken MIG set-up counts 0
    if instance and instance.gpus:
        return instance.gpus
    turns = _first(labels, "cloud.google.com/gke-max-shared-clients-per-gpu", "nvidia.com/gpu.replicas")
    sliced = f"{name} {_first(labels, 'cloud.google.com/gke-gpu-partition-size')}"
    return whole_gpus(sliced, offered // (parse_count(turns or "1") or 1)) or 1


def _typed_name(labels: _Labels) -> str:
    """A model that someone put in a label of their own, as `accelerator=v100`."""
    values = (value for key, value in labels.items() if _GPU_KEY.search(key) and re.search("[A-Za-z]", value))
    names = [value for value in values if find(value)]
    return names[0] if len({model.capability for model in map(find, names) if model}) == 1 else ""


def _sign(labels: _Labels, resources: _Labels, taints: list[Any], size: str) -> str:
    """What suggests a GPU on a node that names none. NVIDIA's signs come first, then other makers'."""
    signs = [key for key, amount in resources.items() if _GPU_RESOURCE.search(key) and amount != "0"]
    if labels.get("nvidia.com/gpu.present") != "false":  # else the GPU operator looked, and found none
        signs += (
            key if value.lower() in ("", "true") else f"{key}={value}"
            for key, value in labels.items()
            if value.lower() not in _NO and (_GPU_KEY.search(key) or _GPU_VALUE.fullmatch(value))
        )
        signs += (key for taint in taints if _GPU_KEY.search(key := text_at(taint, "key")))
        signs += [size] * ("gpu" in size.lower())
    return min(
        signs, key=lambda sign: (not re.search("nvidia|10de", sign), not is_another_makers(sign)), default=""
    )


def _quantity(text: str) -> int:
    """Kubernetes shortens 1000 to `1k`."""
    return parse_count(re.sub("k$", "000", re.sub("M$", "000k", text)) or "0")


def _first(labels: _Labels, *keys: str) -> str:
    return next(filter(None, map(labels.get, keys)), "")


def _joined(labels: _Labels, prefix: str, *parts: str) -> str:
    return ".".join(filter(None, (labels.get(f"{prefix}.{part}") for part in parts)))
