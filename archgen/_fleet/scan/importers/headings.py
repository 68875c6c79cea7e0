"""Find a table's header, and the roles that each of its headings suggests."""

import csv
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from archgen._base.errors import ArchgenError, did_you_mean
from archgen._fleet.scan.gpu_mentions import capabilities_in

MAX_LINE = 10_000
MAX_LINES_ABOVE_HEADER = 30
ALIGNED = "  "  # The delimiter of columns that are lined up with spaces.
DELIMITERS = ("\t", ";", ",", "|", ALIGNED)
CHOOSABLE_ROLES = ("gpu", "count", "host", "driver", "capability")  # The roles that `--column` takes.
_NO_COLUMN = "none"

_NTH = "(first|second|third|1st|2nd|3rd|primary|secondary|other|extra|additional|display)"
_GPU = "(gpu|card|accelerator|graphics card|video card)s?"
NUMBERED_GPU = re.compile(rf"{_NTH} {_GPU}( model| type| name)?|{_GPU} ?(\d+| [a-d])( model| type| name)?")
PLAIN_GPU = re.compile(rf"{_GPU} ?(models?|type|name|product)?|graphics|product ?name|{NUMBERED_GPU.pattern}")
_QUALIFIED_GPU = r"\w+ (gpus?|accelerators?|graphics( card)?)( model| type| name)?|gpu \w+ (product|model)"
# For each role, the patterns of its headings, from the clearest to the vaguest. A pattern's index is its
# vagueness. Only columns whose headings are equally vague compete for a role.
HEADINGS = {
    "gpu": (
        f"{PLAIN_GPU.pattern}|{_QUALIFIED_GPU}",
        "model( ?name)?|product|device|type|instance ?type|name|row labels",
    ),
    "host": (
        "host ?(name|list)?s?",
        "node ?(name|list)?s?",
        "fqdn",
        "(server|machine|computer) ?(name)?s?",
        "system ?(name)?s?",
        "name",
    ),
    "count": (
        r"total (gpu )?(count|qty|quantity|gpus|cards)",
        r"(gpu ?)?(count|cnt|quantity|qty)( of (gpus?|cards?))?( per \w+)? ?\d*"
        r"|(number |num |no |n)?(of )?(gpus|cards)( (per )?(host|node|server)| installed)?",
        r"(gpu ?|grand )?(amount|number|total|units)( per \w+)? ?\d*",
    ),
    "hosts_counted": ("(number of |num )?(host|node|server|machine)s|(host|node|server) count",),
    "driver": (r"(?!.*(model|date\b|type))(.* )?(drivers?|treiber|kmd) ?(.*)",),
    "capability": ("(cuda |gpu )?(compute ?cap(ability)?|capability)", "(cuda )?cap|cc|sm"),
    "cpu": ("(cpu|host)( arch| architecture)?|arch|architecture|platform",),
    "pci_id": ("pci device id",),
}

# Most lines are data. A line with none of these words is not a header, which is quick to test.
_HEADING_WORD = re.compile(
    r"(?i)gpu|card|graphics|accelerator|model|product|device|type|name|cap|\bcc\b|\bsm\b|row l"
)


class TableHeader(NamedTuple):
    delimiter: str
    cells: tuple[str, ...]  # The columns' titles, as written.
    headings: tuple[str, ...]  # The titles, in plain lower-case words.
    recognised: int  # How many of the headings suggest a role.


class ColumnChoices:
    """The user's `--column ROLE=HEADER` options. Each applies to the tables that have such a column."""

    def __init__(self, options: Iterable[str] = ()) -> None:
        self._choices: list[tuple[str, str]] = []  # A role and a title, in lower case.
        self._used: set[tuple[str, str]] = set()
        for option in options:
            role, _, title = option.partition("=")
            role = role.strip()
            if role.lower() not in CHOOSABLE_ROLES or not title.strip():
                hint = did_you_mean(role, CHOOSABLE_ROLES)
                hint += f"write ROLE=HEADER, where ROLE is {', '.join(CHOOSABLE_ROLES)}"
                raise ArchgenError(f"'{option}' does not name a column", place="--column", hint=hint)
            self._choices.append((role.lower(), " ".join(title.lower().split())))
        self.gpu_titles = tuple(title for role, title in self._choices if role == "gpu")

    def positions(self, role: str, header: TableHeader) -> list[int] | None:
        """Return the positions of the columns chosen for a role, which for `ROLE=none` is an empty list.

        Return None if no option applies to this role in this table.
        """
        titles = [cell.lower() for cell in header.cells]
        applicable = {(role, title) for title in (_NO_COLUMN, *titles)}.intersection(self._choices)
        if not applicable:
            return None
        self._used.update(applicable)
        return [position for position, title in enumerate(titles) if (role, title) in applicable]

    def errors_for_unused(self) -> Iterator[ArchgenError]:
        """Yield an error for each option that has applied to no table."""
        for role, title in self._choices:
            if (role, title) not in self._used:
                place = f"--column {role}={title}"
                yield ArchgenError("no table has that header", place=place, hint="copy it from the table")


def first_delimiter(line: str, delimiters: Iterable[str]) -> str:
    """Return the first of the delimiters that the line holds, or else a comma."""
    return next((delimiter for delimiter in delimiters if delimiter in line), ",")


def csv_input(lines: Iterable[str], delimiter: str) -> tuple[list[str], str]:
    """Return lines and a delimiter for the csv module, which takes only a delimiter of one character."""
    if delimiter == ALIGNED:
        return [re.sub(" {2,}", "\t", line.strip()) for line in lines], "\t"
    return [line.rstrip(" ") for line in lines], delimiter


def cells_of(line: str, delimiter: str) -> list[str]:
    """Split one line into cells, with single spaces between the words of each."""
    lines, delimiter = csv_input([line], delimiter)
    cells = next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), [])
    return [" ".join(cell.split()) for cell in cells]


@lru_cache(maxsize=256)
def header_in(line: str, gpu_titles: tuple[str, ...]) -> TableHeader | None:
    """Parse a line as a header, with the delimiter that gives the most recognised headings.

    Return None if it is not a header. `gpu_titles` are the titles that the user chose for the GPU column.
    """
    if len(line) > MAX_LINE or not (gpu_titles or _HEADING_WORD.search(line)):
        return None
    delimiters = [delimiter for delimiter in DELIMITERS if delimiter in line] or [","]
    headers = []
    for delimiter in delimiters:
        cells = tuple(cells_of(line, delimiter))
        headings = tuple(map(_heading, cells))
        recognised = [heading for heading in headings if roles_of(heading)]
        header = TableHeader(delimiter=delimiter, cells=cells, headings=headings, recognised=len(recognised))
        if any(cell.lower() in gpu_titles for cell in cells):
            headers.append(header._replace(recognised=len(recognised) + 1))
        # A header names no model: `gpu1,T4` is a host and its GPU, though `GPU1` alone could be a heading.
        elif _has_gpu_heading(recognised) and not any(map(capabilities_in, cells)):
            headers.append(header)
    return max(headers, key=lambda header: header.recognised, default=None)


@lru_cache(maxsize=1024)
def roles_of(heading: str) -> dict[str, int]:
    """Return the roles that a heading could have, each with its vagueness. 0 is the clearest."""
    roles = {}
    for role, patterns in HEADINGS.items():
        for vagueness, pattern in enumerate(patterns):
            if re.fullmatch(pattern, heading[:80]):
                roles[role] = vagueness
                break
    return roles


def _has_gpu_heading(headings: list[str]) -> bool:
    """Whether one of the headings is that of a column which can identify a GPU."""
    # `Current GPU` is a heading beside `Host`. Alone on its line, it is as likely a title.
    if (
        len(headings) == 1
        and re.fullmatch(_QUALIFIED_GPU, headings[0])
        and not PLAIN_GPU.fullmatch(headings[0])
    ):
        return False
    return any(roles_of(heading).keys() & {"gpu", "capability", "pci_id"} for heading in headings)


def _heading(title: str) -> str:
    """Return a title's lower-case words, without a unit in brackets, `(s)`, or a pivot table's `Sum of`."""
    bare_title = re.sub(r" [\[(](?!per ).*|\(s\)|^sum of ", "", title.lower())
    return " ".join(re.findall(r"[a-z0-9]+", bare_title))
