"""Slurm's `sinfo -o '%N %G'`, with any other fields, for one cluster or several."""

import re
from collections.abc import Iterator

from archgen._fleet.scan.importers.input_lines import InputLines
from archgen._fleet.scan.importers.slurm_gres import SlurmNodes, SlurmSite
from archgen._fleet.scan.records import GpuRecord, Reading, ScanWarning

ROW = re.compile(
    r"(?im)[ \t|,\]](?:gres[:/])?gpu:\S|[ \t|,]\(null\)|^(?=.*\b(?:NODELIST|HOSTNAMES)\b).*\bGRES(?:_USED)?\b"
)
CLUSTER = re.compile(r"CLUSTER: (\S+)\s*$")

_RESOURCES = re.compile(r"(?i)\(null\)|[a-z][\w/.-]*:\S+")
_DATE = re.compile(r"\w{3} \w{3} +\d+ [\d:]+ \d{4}\s*$")


def read(lines: InputLines) -> Iterator[Reading]:
    lines.take_matching(_DATE)
    site = SlurmSite()
    cluster = ""
    header: list[str] = []
    for number, line in lines.remaining():
        cells = _cells(line)
        upper_cells = [cell.upper() for cell in cells]
        resource_cells = [cell for cell in cells if _RESOURCES.fullmatch(cell)]
        other_cells = [cell for cell in cells if cell not in resource_cells]
        if heading := CLUSTER.match(line):
            lines.take(number)
            cluster = heading[1]
        elif "GRES" in upper_cells or "GRES_USED" in upper_cells:
            lines.take(number)
            header = upper_cells
        elif resource_cells and other_cells:
            # A cell with a space in it shifts the columns, so the header counts only if the widths agree.
            if len(header) == len(cells):
                row = dict(zip(header, cells, strict=True))
                hosts = row.get("NODELIST") or row.get("HOSTNAMES", "")
            else:
                row = {}
                hosts = _likeliest_hosts(other_cells)
            nodes = SlurmNodes(
                hosts=hosts,
                gres=row.get("GRES") or _likeliest_gres(resource_cells),
                place=lines.take(number),
                features=row.get("AVAIL_FEATURES", ""),
                cluster=cluster,
            )
            yield from _read_row(site, nodes, row, lines.place)


def _likeliest_hosts(cells: list[str]) -> str:
    """Prefer a range, and then a name with a digit. A name with a star is the default partition."""
    return max(cells, key=lambda cell: ("[" in cell, bool(re.fullmatch(r"[A-Za-z].*\d[^*]*", cell))))


def _likeliest_gres(cells: list[str]) -> str:
    """Prefer a cell that has a GPU, and then any resource to `(null)`."""
    return max(cells, key=lambda cell: ("gpu" in cell.lower(), ":" in cell))


def _read_row(site: SlurmSite, nodes: SlurmNodes, row: dict[str, str], source: str) -> Iterator[Reading]:
    """`row` holds the cells by their headings. It is empty if there is no header that fits."""
    if "GRES" not in row and ("GRES_USED" in row or "(IDX:" in nodes.gres):
        text = "GRES_USED counts only busy GPUs, so the counts may be low; `sinfo -o '%N %G'` has all"
        yield ScanWarning(text, source)
        # A type is listed only on nodes that have it, so it counts as one GPU even if none is busy.
        # A bare `gpu:0` is listed on every node.
        nodes = nodes._replace(gres=re.sub(r"(gpu:[^:,]+):0\b", r"\1:1", nodes.gres))
    node_count = 1
    if not nodes.hosts:
        yield ScanWarning("with no NODELIST, the counts may be wrong; `sinfo -o '%N %G'` gives it", source)
        if re.fullmatch(r"[0-9]{1,5}", row.get("NODES", "")):
            node_count = int(row["NODES"])
    for reading in site.read(nodes):
        if isinstance(reading, GpuRecord):
            yield reading._replace(gpus=reading.gpus * node_count)
        else:
            yield reading


def _cells(line: str) -> list[str]:
    """Split at spaces or bars. A line with neither has a comma, or nothing, before its resources."""
    cells = line.replace("|", " ").split()
    if len(cells) > 1:
        return cells
    return re.split(r"(?i)(?:,|(?<=\]))(?=gpu:|\(null\)|gres)", line.strip(), maxsplit=1)
