"""Find a table's header, and what each heading suggests."""

import csv
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from archgen._base.errors import ArchgenError, did_you_mean
from archgen._fleet.scan.signs import capabilities_in

MAX_LINE = 10_000
ALIGNED = "  "  # the delimiter of columns that are lined up with spaces
NO_COLUMN = "none"

_NTH = "(first|second|third|1st|2nd|3rd|primary|secondary|other|extra|additional|display)"
_GPU = "(gpu|card|accelerator|graphics card|video card)s?"
NUMBERED_GPU = re.compile(rf"{_NTH} {_GPU}( model| type| name)?|{_GPU} ?(\d+| [a-d])( model| type| name)?")
PLAIN_GPU = re.compile(rf"{_GPU} ?(models?|type|name|product)?|graphics|product ?name|{NUMBERED_GPU.pattern}")
_QUALIFIED_GPU = r"\w+ (gpus?|accelerators?|graphics( card)?)( model| type| name)?|gpu \w+ (product|model)"
# For each role, patterns from the surest to the vaguest. Only equally sure headings compete.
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
ASKABLE = ("gpu", "count", "host", "driver", "capability")

# Most lines are data, and this turns them away cheaply.
_HEADING_WORD = re.compile(
    r"(?i)gpu|card|graphics|accelerator|model|product|device|type|name|cap|\bcc\b|\bsm\b|row l"
)
DELIMITERS = ("\t", ";", ",", "|", ALIGNED)


class Header(NamedTuple):
    delimiter: str
    cells: tuple[str, ...]
    headings: tuple[str, ...]  # the cells, in plain lower-case words
    recognised: int


class Answers:
    """What `--column ROLE=HEADER` said. Each answer applies to the tables that have that header."""

    def __init__(self, options: Iterable[str] = ()) -> None:
        self._given: list[tuple[str, str]] = []
        self._met: set[tuple[str, str]] = set()
        for option in options:
            role, _, header = (part.strip() for part in option.partition("="))
            if role.lower() not in ASKABLE or not header:
                hint = f"{did_you_mean(role, ASKABLE)}write ROLE=HEADER, where ROLE is {', '.join(ASKABLE)}"
                raise ArchgenError(f"'{option}' does not name a column", place="--column", hint=hint)
            self._given.append((role.lower(), " ".join(header.lower().split())))
        self.gpu_headers = tuple(header for role, header in self._given if role == "gpu")

    def columns(self, role: str, header: Header) -> list[int] | None:
        """None where nothing was said of this table; no column where the answer was `none`."""
        cells = [cell.lower() for cell in header.cells]
        answers = [each for each in self._given if each[0] == role and each[1] in (NO_COLUMN, *cells)]
        self._met.update(answers)
        return [index for index, cell in enumerate(cells) if (role, cell) in answers] if answers else None

    def unmet(self) -> Iterator[ArchgenError]:
        for role, header in (each for each in self._given if each not in self._met):
            place = f"--column {role}={header}"
            yield ArchgenError("no table has that header", place=place, hint="copy it from the table")


def splittable(line: str, delimiter: str) -> tuple[str, str]:
    """A line and a delimiter that the csv module can take."""
    return (
        (re.sub(" {2,}", "\t", line.strip()), "\t") if delimiter == ALIGNED else (line.rstrip(" "), delimiter)
    )


def cells_of(line: str, delimiter: str) -> list[str]:
    line, delimiter = splittable(line, delimiter)
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [" ".join(cell.split()) for cell in cells]


@lru_cache(maxsize=256)
def header_in(line: str, gpu_headers: tuple[str, ...]) -> Header | None:
    """The header that this line is, under whichever delimiter explains the most of it."""
    if len(line) > MAX_LINE or not (gpu_headers or _HEADING_WORD.search(line)):
        return None
    headers = []
    for delimiter in [each for each in DELIMITERS if each in line] or [","]:
        cells = tuple(cells_of(line, delimiter))
        headings = tuple(map(_heading, cells))
        recognised = [heading for heading in headings if roles_of(heading)]
        if any(cell.lower() in gpu_headers for cell in cells):
            headers.append(Header(delimiter, cells, headings, len(recognised) + 1))
        # `gpu1,T4` is a host and its GPU, though `GPU1` alone could be a heading.
        elif _could_name_gpus(recognised) and not any(map(capabilities_in, cells)):
            headers.append(Header(delimiter, cells, headings, len(recognised)))
    return max(headers, key=lambda header: header.recognised, default=None)


@lru_cache(maxsize=1024)
def roles_of(heading: str) -> dict[str, int]:
    """The roles that a heading could have, each with how vague it is about it."""
    return {
        role: vagueness
        for role, patterns in HEADINGS.items()
        for vagueness, pattern in reversed(list(enumerate(patterns)))
        if re.fullmatch(pattern, heading[:80])
    }


def _could_name_gpus(headings: list[str]) -> bool:
    """`Current GPU` does beside `Host`. Alone, it is as likely a title."""
    if not headings[1:] and all(
        re.fullmatch(_QUALIFIED_GPU, each) and not PLAIN_GPU.fullmatch(each) for each in headings
    ):
        return False
    return any(roles_of(heading).keys() & {"gpu", "capability", "pci_id"} for heading in headings)


def _heading(cell: str) -> str:
    plain = re.sub(r" [\[(](?!per ).*|\(s\)|^sum of ", "", cell.lower())
    return " ".join(re.findall(r"[a-z0-9]+", plain))
