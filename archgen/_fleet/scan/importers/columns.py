"""Choose a table's columns: each only if its heading and its values agree, and no other competes."""

import re
import shlex
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

from archgen._base.errors import ArchgenError
from archgen._base.phrases import listed, shortened
from archgen._catalog.gpus import find
from archgen._fleet.counts import count_in
from archgen._fleet.scan.importers.headings import (
    HEADINGS,
    NUMBERED_GPU,
    PLAIN_GPU,
    Answers,
    Header,
    roles_of,
)
from archgen._fleet.scan.records import known
from archgen._fleet.scan.signs import capabilities_in, is_another_makers, model_like_words, names_a_model
from archgen._model.fleet import parse_cpu
from archgen._model.versions import capability_in, parse_capability, parse_driver

Columns = dict[str, int]  # the positions of those that describe one GPU of each row, by role

_OF_THE_HOST = ("host", "hosts_counted", "driver", "cpu")  # and so of each of its GPU columns
_NOT_TODAY = re.compile(r"\b(target|planned|future|desired|required|recommended|min|minimum|new|old)\b")
_WHERE_A10_IS_NO_GPU = re.compile(r"\b(rack|room|row|bay|site|location|building|cabinet|tag|serial|id)\b")


class _Column(NamedTuple):
    position: int
    title: str  # as written
    heading: str
    cells: tuple[str, ...]
    values: tuple[str, ...]  # each once, and none blank

    @property
    def roles(self) -> dict[str, int]:
        return roles_of(self.heading)

    def all(self, test: Callable[[str], object]) -> bool:
        return bool(self.values) and all(map(test, self.values))

    def is_numbers(self) -> bool:
        """As against names, which 4090 is too, except under `Total GPUs`."""
        counts = "count" in self.roles and not PLAIN_GPU.fullmatch(self.heading)
        return self.all(re.compile(r"\d+" if counts else r"\d{1,3}").fullmatch)


def choose_columns(header: Header, rows: list[list[str]], answers: Answers) -> list[Columns]:
    """One set of columns, unless there is a second GPU column."""
    every = [_column(position, header, rows) for position in range(len(header.cells))]
    said = {role: answers.columns(role, header) for role in HEADINGS}
    taken = {position for positions in said.values() for position in positions or ()}
    sets, gpus = list[Columns](), list[_Column]()
    for role, positions in said.items():
        free = [column for column in every if column.position not in taken]
        if positions is not None:
            options = [every[position] for position in positions]
        else:
            options = _gpu_columns(free) if role == "gpu" else _agreeing(role, free, gpus)
            if role in ("gpu", "driver") and len(options) == 1 and _NOT_TODAY.search(options[0].heading):
                raise _question(role, options, f"may not be today's {role}")
        if role == "gpu":
            gpus, sets = options, [{role: column.position} for column in options] or [{}]
        elif len(options) == len(gpus) > 1:  # each GPU column has its own
            for columns, option in zip(sets, options, strict=True):
                columns[role] = option.position
        elif len({option.cells for option in options}) > 1:
            raise _question(role, options, f"could each be the {role}")
        elif options:
            for columns in sets if role in _OF_THE_HOST else sets[:1]:
                columns[role] = options[0].position
        taken.update(option.position for option in options)
    if not sets[0].keys() & {"gpu", "capability", "pci_id"}:
        raise ArchgenError("no column names the GPU", hint="say which does, with --column gpu=HEADER")
    return sets


def _column(position: int, header: Header, rows: list[list[str]]) -> _Column:
    cells = tuple(known(row[position]) if position < len(row) else "" for row in rows)
    values = tuple(filter(None, dict.fromkeys(cells)))
    return _Column(position, header.cells[position], header.headings[position], cells, values)


def _gpu_columns(free: list[_Column]) -> list[_Column]:
    headed = [column for column in free if "gpu" in column.roles and not column.is_numbers()]
    if not headed:
        return []
    main = max(headed, key=lambda column: (any(map(capabilities_in, column.values)), -column.roles["gpu"]))
    # `GPU 2` and `Accelerator` beside `GPU` are more cards. `Planned GPU` or `Slot 2` may be anything.
    own = [each for each in headed if each.heading == main.heading or NUMBERED_GPU.fullmatch(each.heading)]
    rivals = [each for each in free if each not in own and _names_other_gpus(each, main)]
    if rivals and not all(PLAIN_GPU.fullmatch(each.heading) for each in (main, *rivals)):
        raise _question("gpu", sorted([main, *rivals]), "each name GPUs")
    return sorted(own + rivals)


def _names_other_gpus(column: _Column, main: _Column) -> bool:
    is_headed = column.roles.get("gpu") == 0 and not column.is_numbers()
    if "gpu" not in column.roles and (column.roles or _WHERE_A10_IS_NO_GPU.search(column.heading)):
        return False
    for cell, beside in set(zip(column.cells, main.cells, strict=True)):
        if is_headed and not capabilities_in(cell):  # perhaps one that the catalogue lacks
            if cell != beside and model_like_words(cell) and not is_another_makers(cell):
                return True
        elif (is_headed or names_a_model(cell)) and capabilities_in(cell) - capabilities_in(beside):
            return True
    return False


def _agreeing(role: str, free: list[_Column], gpus: list[_Column]) -> list[_Column]:
    """The surest of the columns whose heading and values both suit the role."""
    headed = [column for column in free if role in column.roles and column.values]
    fitting = [column for column in headed if _fits(role, column, gpus)]
    if headed and not fitting and role in ("count", "driver"):
        values = listed(map(shortened, headed[0].values), 3)
        raise _question(role, headed[:1], f"holds {values}, which may not be the {role}")
    surest = min((column.roles[role] for column in fitting), default=0)
    # An empty column keeps its place, so that each of several GPU columns finds its own.
    empty = [column for column in free if gpus[1:] and column.roles.get(role) == surest and not column.values]
    return sorted(empty + [column for column in fitting if column.roles[role] == surest])


def _fits(role: str, column: _Column, gpus: list[_Column]) -> bool:
    is_vague = column.roles[role] == len(HEADINGS[role]) - 1
    if role in ("host", "hosts_counted"):
        return column.is_numbers() == (role == "hosts_counted")
    if role == "count":
        counts = [count_in(cell) for cell in column.cells if cell]
        if is_vague and "number" in column.heading:  # 0, or 1 and then 2, is a card's index
            return None not in counts and 0 not in counts and (1, 2) not in pairwise(counts)
        return any(count is not None for count in counts)
    if role == "capability" and is_vague and gpus:  # `SM` may count multiprocessors, and `Cap` be memory
        pairs = set(zip(column.cells, map(find, gpus[0].cells), strict=True))
        agrees = all(capability_in(cell) == model.capability for cell, model in pairs if cell and model)
        is_spelled_out = column.all(re.compile(r"(?i)\d\d?[.,]\d|sm_?\d+").fullmatch)
        return is_spelled_out or (agrees and column.all(lambda cell: _parses(parse_capability, cell)))
    if role == "cpu":
        return column.all(lambda cell: _parses(parse_cpu, cell))
    return role != "driver" or any(_parses(parse_driver, cell) for cell in column.values)


def _parses(parse: Callable[[str], object], cell: str) -> bool:
    try:
        return bool(parse(cell))
    except ArchgenError:
        return False


def _question(role: str, options: Sequence[_Column], trouble: str) -> ArchgenError:
    titles = " and ".join(f"'{column.title}'" for column in options)
    answers = " or ".join(f"--column {shlex.quote(f'{role}={column.title}')}" for column in options)
    other = "repeat it to read several" if role == "gpu" else f"--column {role}=none reads none"
    fact = f"the {'columns' if options[1:] else 'column'} {titles} {trouble}"
    return ArchgenError(fact, hint=f"answer with {answers}; {other}")
