"""Slurm's `Key=Value` records: `scontrol show node`, slurm.conf and gres.conf."""

import re
from collections import Counter
from collections.abc import Iterator

from archgen._base.errors import ArchgenError, at
from archgen._fleet.hosts import count_hosts, expand
from archgen._fleet.scan.importers.ledger import Ledger
from archgen._fleet.scan.importers.slurm_gres import Nodes, Site
from archgen._fleet.scan.importers.slurm_sinfo import CLUSTER
from archgen._fleet.scan.records import Note, Reading, known

RECORD = re.compile(r"(?im)^[ \t]*(?:NodeName=|Name=(?:gpu|mps|shard)\b|AutoDetect=)")

_START = re.compile(
    rf"(?i:\s*(?:NodeName|Name|AutoDetect|PartitionName|NodeSet|DownNodes)=)|{CLUSTER.pattern}"
)
_SETTING = re.compile(r"\s*\w+ *=")
_MEMBER = re.compile(rf"\s|{_SETTING.pattern}")
_INCLUDE = re.compile(r"(?i)\s*include\s+(\S+)")
_RUN_SINFO = "scan `sinfo -o '%N %G'` instead"

_Record = dict[str, str]


def read(ledger: Ledger) -> Iterator[Reading]:
    for place, include in ledger.matching(_INCLUDE):
        hint = f"put that file's text in place of this line, or {_RUN_SINFO}"
        yield ArchgenError(f"{include[1]} is included here, and may hold nodes", place=place, hint=hint)
    blocks = ledger.blocks(_START, _MEMBER)
    ledger.matching(_SETTING)  # those above the first node
    nodes, devices, defaults, cluster = list[Nodes](), list[tuple[str, _Record]](), _Record(), ""
    for place, block in blocks:
        record = _record(block)
        if heading := CLUSTER.match(block):
            cluster = heading[1]
        elif "name" in record or "autodetect" in record:
            devices.append((place, record))
        elif record.get("nodename", "").upper() == "DEFAULT":
            defaults |= record
        elif "nodename" in record:
            if "gres" not in record and ("cputot" in record or "=" in record["nodename"]):
                yield ArchgenError(
                    "this node is cut short or damaged: it has no Gres", place=place, hint="save it again"
                )
            nodes.append(_nodes(defaults | record, place, cluster))
    site = Site()
    # gres.conf and slurm.conf describe the same cards, and gres.conf says more.
    described = {each.hosts for each in _device_nodes(devices)}
    for each in _device_nodes(devices):
        yield from site.gpus(each)
    for each in nodes:
        with at(each.place):
            hosts = (
                ",".join(host for host in expand(each.hosts) if host not in described)
                if described
                else each.hosts
            )
        yield from site.gpus(each._replace(hosts=hosts)) if hosts else ()
    yield from _caveats(devices, ledger.place)


def _record(block: str) -> _Record:
    """The first value of each key: a node's Reason or Comment may hold any text."""
    pairs = re.findall(r'(?<!\S)(\w+)=("[^"\n]*"|[^\s\\]*)', re.sub(r" += *", "=", re.sub(r"#.*", "", block)))
    return {key.lower(): value.strip('"') for key, value in reversed(pairs)}


def _nodes(record: _Record, place: str, cluster: str) -> Nodes:
    tracked = re.search(r"gres/gpu=(\d+)", record.get("cfgtres", ""))
    gres = known(record.get("gres")) or (f"gpu:{tracked[1]}" if tracked else "")
    if "cputot" not in record:  # in slurm.conf, a count of one may be left out
        gres = re.sub(r"(?i)(?<![^,])(gpu(?::(?!\d+(?:,|$))[^:,]+)?)(?=,|$)", r"\1:1", gres)
    features = record.get("availablefeatures") or record.get("features") or record.get("feature", "")
    return Nodes(record["nodename"], gres, place, features, record.get("arch", ""), cluster)


def _device_nodes(devices: list[tuple[str, _Record]]) -> Iterator[Nodes]:
    """A node of gres.conf may have a line for each card."""
    totals: dict[str, Counter[str]] = {}
    places: dict[str, str] = {}
    for place, record in devices:
        name = record.get("name", "gpu_by_autodetect" if "nodename" in record else "")
        if name and ("name" in record or record["autodetect"].lower() != "off"):
            with at(place):
                count = count_hosts(record.get("file", "")) or int(
                    re.sub(r"\D", "", record.get("count", ""))[:6] or 1
                )
                for host in expand(record.get("nodename", "")) or [""]:
                    totals.setdefault(host, Counter())[
                        ":".join(filter(None, (name, record.get("type"))))
                    ] += count
                    places.setdefault(host, place)
    for host, counts in totals.items():
        yield Nodes(host, ",".join(f"{kind}:{count}" for kind, count in counts.items()), places[host])


def _caveats(devices: list[tuple[str, _Record]], source: str) -> Iterator[Reading]:
    for_all = [record for _, record in devices if "nodename" not in record]
    if any("name" in record for record in for_all):
        yield Note(
            "a line with no NodeName is for every node that has this file, and is counted once", source
        )
    if any(record.get("autodetect", "off").lower() != "off" for record in for_all):
        fact = "with AutoDetect, Slurm finds GPUs that gres.conf does not list"
        if any("name" in record for _, record in devices):
            yield Note(f"{fact}; to be sure of all, {_RUN_SINFO}", source)
        else:
            yield ArchgenError(fact, place=source, hint=_RUN_SINFO)
