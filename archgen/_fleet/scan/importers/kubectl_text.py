"""`kubectl describe nodes` and `kubectl get nodes --show-labels`."""

import re
from collections.abc import Iterator

from archgen._fleet.scan.importers.kubernetes import read_node
from archgen._fleet.scan.importers.ledger import Ledger
from archgen._fleet.scan.records import Reading

DESCRIPTION = re.compile(r"(?m)^Name: +\S+\s+^Roles?: ")
LABEL_TABLE = re.compile(r"(?m)^NAME +STATUS .* LABELS *$")

_LABELLED_ROW = re.compile(r"\s*(\S+) .* (\S+=\S*)\s*$")
_SECTION = re.compile(
    r"\s|(?:Roles?|Labels|Annotations|CreationTimestamp|Taints|Unschedulable|Lease|Conditions|Addresses|Phase"
    r"|Capacity|Allocatable|System Info|PodCIDRs?|ProviderID|ExternalID|Non-terminated Pods|Pods"
    r"|Allocated resources|Node-Local ResourceSlices|Events):"
)


def read_descriptions(ledger: Ledger) -> Iterator[Reading]:
    for place, block in ledger.blocks(re.compile("Name: "), _SECTION):
        sections = dict(re.findall(r"(?m)^(\S[^:\n]*):(.*(?:\n[ \t].*)*)", block))
        labels, capacity, allocatable, system, taints = (
            sections.get(key, "") for key in ("Labels", "Capacity", "Allocatable", "System Info", "Taints")
        )
        node = {
            "metadata": {"name": sections["Name"], "labels": _labels(labels.split())},
            "spec": {
                "providerID": sections.get("ProviderID"),
                "taints": [{"key": re.split("[=:]", taint)[0]} for taint in taints.split()],
            },
            "status": {
                "capacity": _pairs(capacity),
                "allocatable": _pairs(allocatable),
                "nodeInfo": {"architecture": _pairs(system).get("Architecture")},
            },
        }
        yield from read_node(node, place)


def read_label_table(ledger: Ledger) -> Iterator[Reading]:
    ledger.matching(LABEL_TABLE)
    for place, row in ledger.matching(_LABELLED_ROW):
        yield from read_node({"metadata": {"name": row[1], "labels": _labels(row[2].split(","))}}, place)


def _labels(pairs: list[str]) -> dict[str, str]:
    return dict(pair.partition("=")[::2] for pair in pairs)


def _pairs(section: str) -> dict[str, str]:
    return dict(re.findall(r"(?<!\S)(\S+): +(\S+)", section))
