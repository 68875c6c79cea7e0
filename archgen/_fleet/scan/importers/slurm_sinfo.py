"""Slurm's `sinfo -o '%N %G'`, with any other fields, for one cluster or several."""

import re
from collections.abc import Iterator

from archgen._fleet.scan.importers.ledger import Ledger
from archgen._fleet.scan.importers.slurm_gres import Nodes, Site
from archgen._fleet.scan.records import GpuRecord, Note, Reading

ROW = re.compile(
    r"(?im)[ \t|,\]](?:gres[:/])?gpu:\S|[ \t|,]\(null\)|^(?=.*\b(?:NODELIST|HOSTNAMES)\b).*\bGRES(?:_USED)?\b"
)
CLUSTER = re.compile(r"CLUSTER: (\S+)\s*$")

_RESOURCES = re.compile(r"(?i)\(null\)|[a-z][\w/.-]*:\S+")
_DATE = re.compile(r"\w{3} \w{3} +\d+ [\d:]+ \d{4}\s*$")


def read(ledger: Ledger) -> Iterator[Reading]:
    ledger.matching(_DATE)
    site, cluster, header = Site(), "", list[str]()
    for number, line in ledger.lines():
        cells = _cells(line)
        resources = list(filter(_RESOURCES.fullmatch, cells))
        if heading := CLUSTER.match(line):
            cluster = heading[1]
        elif {"GRES", "GRES_USED"} & set(map(str.upper, cells)):
            header = list(map(str.upper, cells))
        elif 0 < len(resources) < len(cells):
            # A cell with a space in it shifts the columns, so the header counts only if the widths agree.
            row = dict(zip(header, cells, strict=True)) if len(header) == len(cells) else {}
            others = (cell for cell in cells if cell not in resources)
            likeliest = max(
                others, key=lambda cell: ("[" in cell, bool(re.fullmatch(r"[A-Za-z].*\d[^*]*", cell)))
            )
            hosts = row.get("NODELIST") or row.get("HOSTNAMES") or ("" if row else likeliest)
            gres = row.get("GRES") or max(resources, key=lambda cell: ("gpu" in cell.lower(), ":" in cell))
            nodes = Nodes(
                hosts, gres, f"{ledger.place}:{number}", row.get("AVAIL_FEATURES", ""), cluster=cluster
            )
            yield from _gpus(site, nodes, row, ledger.place)
        else:
            continue
        ledger.take(number)


def _gpus(site: Site, nodes: Nodes, row: dict[str, str], source: str) -> Iterator[Reading]:
    if "GRES" not in row and ("GRES_USED" in row or "(IDX:" in nodes.gres):
        yield Note(
            "GRES_USED counts only busy GPUs, so the counts may be low; `sinfo -o '%N %G'` has all", source
        )
        # A type is listed only on nodes that have it. A bare `gpu:0` is listed on every node.
        nodes = nodes._replace(gres=re.sub(r"(gpu:[^:,]+):0\b", r"\1:1", nodes.gres))
    copies = 1
    if not nodes.hosts:
        yield Note("with no NODELIST, the counts may be wrong; `sinfo -o '%N %G'` gives it", source)
        copies = int(row["NODES"]) if re.fullmatch(r"[0-9]{1,5}", row.get("NODES", "")) else 1
    for each in site.gpus(nodes):
        yield each._replace(gpus=each.gpus * copies) if isinstance(each, GpuRecord) else each


def _cells(line: str) -> list[str]:
    """Spaces or bars part the fields; or a comma, or nothing, before the resources."""
    cells = line.replace("|", " ").split()
    return (
        cells if cells[1:] else re.split(r"(?i)(?:,|(?<=\]))(?=gpu:|\(null\)|gres)", line.strip(), maxsplit=1)
    )
