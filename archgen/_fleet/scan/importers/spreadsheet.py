"""Tables with a header: a spreadsheet as people save it, or `nvidia-smi --query-gpu`."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from archgen._base.errors import ArchgenError, at
from archgen._fleet.counts import counted_names, parse_count
from archgen._fleet.hosts import expand
from archgen._fleet.scan.importers.columns import Columns, choose_columns
from archgen._fleet.scan.importers.headings import ALIGNED, Answers, Header, header_in, splittable
from archgen._fleet.scan.importers.ledger import Ledger
from archgen._fleet.scan.importers.nvidia_smi import TROUBLE
from archgen._fleet.scan.importers.pivots import Row, without_groups
from archgen._fleet.scan.importers.totals import Totals
from archgen._fleet.scan.records import (
    NO_GPU,
    ColumnsUsed,
    GpuRecord,
    Note,
    Reading,
    driver_in,
    known,
    pci_device,
)
from archgen._fleet.scan.signs import catalogue_words
from archgen._model.versions import parse_capability

_LINES_ABOVE_HEADER = 30
_BLANK = re.compile(r"(?i)n/?a|<none>|\(blank\)|[-\u2014]*")  # `?` or `unknown` is a GPU with no name
_RULE = re.compile(r"[-=:+ ]*")
_NVIDIA_SMI_FIELDS = frozenset({"compute_cap", "driver_version"})

_Lines = list[tuple[int, str]]


def has_header(text: str, answers: Answers, least: int) -> bool:
    """With at least this many headings that mean something."""
    lines = enumerate(text[:100_000].split("\n"))
    return any(header.recognised >= least for _, header in _first_headers(lines, answers))


def read(ledger: Ledger, answers: Answers) -> Iterator[Reading]:
    # A title such as "GPUs" is a header too, but a poorer one.
    start, _ = max(
        _first_headers(ledger.lines(), answers),
        key=lambda each: (each[1].recognised > 1, sum(map(bool, each[1].headings)) > 1),
    )
    tables: list[tuple[str, Header, _Lines]] = []
    for number, line in ledger.lines():
        if number >= start and not ((trouble := TROUBLE.match(line)) and not trouble["none"]):
            place, header = ledger.take(number), header_in(line, answers.gpu_headers)
            if header and (not tables or header.recognised > 1 or header == tables[-1][1]):
                tables.append((place, header, []))
            else:
                tables[-1][2].append((number, line))
    for place, header, lines in tables:
        with at(place):
            yield from _table(header, list(_rows(header, lines, ledger.place)), answers, ledger.place)


def _first_headers(lines: Iterable[tuple[int, str]], answers: Answers) -> list[tuple[int, Header]]:
    first_lines = islice(lines, _LINES_ABOVE_HEADER)
    return [
        (number, header) for number, line in first_lines if (header := header_in(line, answers.gpu_headers))
    ]


def _rows(header: Header, lines: _Lines, source: str) -> Iterator[Row]:
    # Strict, or an unclosed quote would swallow the rows below it.
    texts = (splittable(line, header.delimiter)[0] + "\n" for _, line in lines)
    reader = csv.reader(
        texts, delimiter=splittable("", header.delimiter)[1], skipinitialspace=True, strict=True
    )
    first = 0
    try:
        for row in reader:
            if not all(map(_RULE.fullmatch, row)):
                yield f"{source}:{lines[first][0]}", [" ".join(cell.split()) for cell in row]
            first = reader.line_num
    except csv.Error as error:
        place = f"{source}:{lines[first][0]}"
        raise ArchgenError(f"not valid CSV: {error}", place=place, hint="check its quotes") from None


def _table(header: Header, rows: list[Row], answers: Answers, source: str) -> Iterator[Reading]:
    sets = choose_columns(header, [row for _, row in rows if not row[0].startswith("# ")], answers)
    main = sets[0]
    # nvidia-smi's `count` is the machine's total, repeated on the row of each GPU.
    repeats_total = all(_cells(main, row).get("count") == str(len(rows)) for _, row in rows)
    if repeats_total and "host" not in main and {"name", "count"} <= set(header.headings):
        main.pop("count", None)
    used = dict.fromkeys(
        f"{role.replace('_', ' ')} from '{header.cells[index]}'"
        for each in sets
        for role, index in each.items()
    )
    yield ColumnsUsed(f"read {', '.join(used)}", source)
    if "count" in main and "gpu" in main and header.headings[main["gpu"]] == "row labels":
        rows = without_groups(rows, main["gpu"], main["count"])
    totals = Totals()
    for place, row in rows:
        cells = _cells(main, row)
        # `# 214` may be a room. It starts a comment where it spoils the row, or the row is not one.
        if row[0].startswith("# ") and (0 in main.values() or len(row) != len(header.cells)):
            if catalogue_words(" ".join(row)):
                yield Note("passed over as a comment, though it names a GPU", place)
            continue
        if totals.is_total(row, cells):
            continue
        try:
            with at(place):
                _check_width(row, header, main)
                found = [
                    seen for columns in _sets_in_use(sets, row) for seen in _gpus(columns, row, header, place)
                ]
        except ArchgenError as error:
            yield error
            continue
        yield from found
        totals.add(cells.get("gpu", ""), sum(seen.gpus for seen in found))
        if found and "count" in main and not known(cells.get("count")) and len(found) == found[0].gpus == 1:
            yield Note("it has no count, and is taken for one GPU", place)
        if not found and (words := catalogue_words(" ".join(row))):
            yield Note(f"taken to have no GPU, though the row mentions {words[0]}", place)
    if totals.largest > totals.all.total():
        yield Note(f"a total says {totals.largest:,}, but its rows give {totals.all.total():,} GPUs", source)


def _sets_in_use(sets: list[Columns], row: list[str]) -> list[Columns]:
    """A count that several GPU columns share belongs to the first that is filled in."""
    first, *others = sets
    others = [columns for columns in others if not _BLANK.fullmatch(_cells(columns, row).get("gpu", ""))]
    if others and "count" not in others[0] and _BLANK.fullmatch(_cells(first, row)["gpu"]):
        first = first | others.pop(0)
    return [first, *others]


def _cells(columns: Columns, row: list[str]) -> dict[str, str]:
    return {role: row[index] for role, index in columns.items() if index < len(row)}


def _check_width(row: list[str], header: Header, columns: Columns) -> None:
    if header.delimiter == ALIGNED and len(row) != len(header.cells):
        raise ArchgenError("this row's cells do not line up with the header", hint="save the table as CSV")
    if any(row[len(header.cells) :]):
        hint = f"put quotes around a value that holds '{header.delimiter}'"
        raise ArchgenError(f"this row has more cells than the header's {len(header.cells)}", hint=hint)
    if len(row) <= columns.get("gpu", -1):
        raise ArchgenError("this row ends before its GPU column", hint="complete it, or start it with '# '")


def _gpus(columns: Columns, row: list[str], header: Header, place: str) -> Iterator[GpuRecord]:
    cells = _cells(columns, row)
    model, pci_id = cells.get("gpu", ""), pci_device(cells.get("pci_id", ""))
    count, capability, driver, hosts, cpu = (
        known(cells.get(role)) for role in ("count", "capability", "driver", "host", "cpu")
    )
    if NO_GPU.fullmatch(model) or (_BLANK.fullmatch(model) and not (count or capability or driver or pci_id)):
        return
    names, parts = _hosts(hosts) or [""], counted_names(known(model))
    copies = len(names) if hosts else parse_count(known(cells.get("hosts_counted")) or "1")
    is_total = bool(count) and not re.search("host|node|server", header.headings[columns["count"]])
    if count and any(part.number is not None for part in parts):
        typed = sum(part.number or 1 for part in parts)
        if parse_count(count) not in (1, typed, typed * copies):
            raise ArchgenError(
                f"'{model}' has a count, and the row another: {count}", hint="keep one of them"
            )
        is_total = is_total and parse_count(count) != typed * copies
    for name, number in parts:
        total = (parse_count(count or "1") if number is None else number) * (1 if is_total else copies)
        if total:
            seen = GpuRecord(
                name,
                place,
                capability=parse_capability(capability) if capability else None,
                driver=driver_in(driver, place),
                pci_id=pci_id,
                cpu=cpu,
                from_driver="name" in header.cells and not _NVIDIA_SMI_FIELDS.isdisjoint(header.cells),
            )
            each, extra = divmod(max(total, len(names)), len(names))
            yield from (
                seen._replace(host=host, gpus=each + (index < extra)) for index, host in enumerate(names)
            )


def _hosts(cell: str) -> list[str]:
    """`n1 n2` is two hosts, and `ws 1` is one."""
    if "[" in cell:
        return expand(cell)
    words = re.split(r"[,; ]+", cell)
    several = all(re.fullmatch(r"[A-Za-z]\S*\d", word) for word in words)
    return expand(",".join(words) if several else re.sub(r"(?<![,;]) ", "-", cell).replace(";", ","))
