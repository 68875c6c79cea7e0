"""`kubectl describe nodes` and `kubectl get nodes --show-labels`."""

import re
from collections.abc import Iterator

from archgen._fleet.scan.importers.input_lines import InputLines
from archgen._fleet.scan.importers.kubernetes import read_node
from archgen._fleet.scan.records import Reading

DESCRIPTION = re.compile(r"(?m)^Name: +\S+\s+^Roles?: ")
LABEL_TABLE = re.compile(r"(?m)^NAME +STATUS .* LABELS *$")

_LABELLED_ROW = re.compile(r"\s*(?P<name>\S+) .* (?P<labels>\S+=\S*)\s*$")
_SECTION = re.compile(
    r"\s|(?:Roles?|Labels|Annotations|CreationTimestamp|Taints|Unschedulable|Lease|Conditions|Addresses|Phase"
    r"|Capacity|Allocatable|System Info|PodCIDRs?|ProviderID|ExternalID|Non-terminated Pods|Pods"
    r"|Allocated resources|Node-Local ResourceSlices|Events):"
)


def read_descriptions(lines: InputLines) -> Iterator[Reading]:
    """Read `kubectl describe nodes`, by giving each node the shape that it has in JSON."""
    for place, block in lines.take_blocks(re.compile("Name: "), _SECTION):
        sections = dict(re.findall(r"(?m)^(\S[^:\n]*):(.*(?:\n[ \t].*)*)", block))
        labels = _labels(sections.get("Labels", "").split())
        taints = [{"key": re.split("[=:]", taint)[0]} for taint in sections.get("Taints", "").split()]
        system_info = _fields(sections.get("System Info", ""))
        node = {
            "metadata": {"name": sections["Name"], "labels": labels},
            "spec": {"providerID": sections.get("ProviderID"), "taints": taints},
            "status": {
                "capacity": _fields(sections.get("Capacity", "")),
                "allocatable": _fields(sections.get("Allocatable", "")),
                "nodeInfo": {"architecture": system_info.get("Architecture")},
            },
        }
        yield from read_node(node, place)


def read_label_table(lines: InputLines) -> Iterator[Reading]:
    """Read `kubectl get nodes --show-labels`."""
    lines.take_matching(LABEL_TABLE)
    for place, row in lines.take_matching(_LABELLED_ROW):
        labels = _labels(row["labels"].split(","))
        yield from read_node({"metadata": {"name": row["name"], "labels": labels}}, place)


def _labels(pairs: list[str]) -> dict[str, str]:
    labels = {}
    for pair in pairs:
        key, _, value = pair.partition("=")
        labels[key] = value
    return labels


def _fields(section: str) -> dict[str, str]:
    """Return the `key: value` pairs in a section."""
    return dict(re.findall(r"(?<!\S)(\S+): +(\S+)", section))
