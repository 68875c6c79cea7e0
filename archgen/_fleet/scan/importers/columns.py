"""Choose a table's columns. A column gets a role only if its heading and values fit, and no other's do."""

import re
import shlex
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

from archgen._base.errors import ArchgenError
from archgen._base.phrases import listed, shortened
from archgen._catalog.gpus import find
from archgen._fleet.counts import count_in
from archgen._fleet.scan.gpu_mentions import capabilities_in, is_other_vendor, model_like_words, names_a_model
from archgen._fleet.scan.importers.headings import (
    HEADINGS,
    NUMBERED_GPU,
    PLAIN_GPU,
    ColumnChoices,
    TableHeader,
    roles_of,
)
from archgen._fleet.scan.records import stated
from archgen._model.fleet import parse_cpu
from archgen._model.versions import capability_in, parse_capability, parse_driver

# The positions of the columns that together describe one GPU in each row, by role.
ColumnSet = dict[str, int]

# These roles describe the host, so one such column serves all of a row's GPU columns.
_HOST_ROLES = ("host", "hosts_counted", "driver", "cpu")
_NOT_CURRENT = re.compile(r"\b(target|planned|future|desired|required|recommended|min|minimum|new|old)\b")
# Under these headings, a value such as A10 is a label and not a GPU.
_LOCATION_OR_ID = re.compile(r"\b(rack|room|row|bay|site|location|building|cabinet|tag|serial|id)\b")
_SPELLED_OUT_CAPABILITY = re.compile(r"(?i)\d\d?[.,]\d|sm_?\d+")


class _TableColumn(NamedTuple):
    position: int
    title: str  # The header's cell, as written.
    heading: str  # The title, in plain lower-case words.
    cells: tuple[str, ...]
    values: tuple[str, ...]  # The distinct cells that are not blank.

    @property
    def roles(self) -> dict[str, int]:
        return roles_of(self.heading)

    def all_values(self, test: Callable[[str], object]) -> bool:
        """Whether the column has values, and all of them pass the test."""
        return bool(self.values) and all(map(test, self.values))

    def holds_numbers(self) -> bool:
        """Whether the values are numbers and not names. 4090 is a name, except under, say, `Total GPUs`."""
        is_headed_as_count = "count" in self.roles and not PLAIN_GPU.fullmatch(self.heading)
        number = re.compile(r"\d+" if is_headed_as_count else r"\d{1,3}")
        return self.all_values(number.fullmatch)


def choose_columns(header: TableHeader, rows: list[list[str]], choices: ColumnChoices) -> list[ColumnSet]:
    """Return a set of columns for each GPU column of the table, or one set if it has no such column."""
    columns = [_column(position, header, rows) for position in range(len(header.cells))]
    chosen_by_user = {role: choices.positions(role, header) for role in HEADINGS}
    taken: set[int] = set()
    for positions in chosen_by_user.values():
        taken.update(positions or ())

    column_sets: list[ColumnSet] = []
    gpu_columns: list[_TableColumn] = []
    for role, positions in chosen_by_user.items():  # "gpu" is the first role.
        if positions is None:
            free = [column for column in columns if column.position not in taken]
            candidates = _candidates(role, free, gpu_columns)
        else:
            candidates = [columns[position] for position in positions]
        taken.update(column.position for column in candidates)

        if role == "gpu":
            gpu_columns = candidates
            column_sets = [{"gpu": column.position} for column in candidates] or [{}]
        elif len(gpu_columns) > 1 and len(candidates) == len(gpu_columns):
            # Each GPU column has a column of its own for this role.
            for column_set, column in zip(column_sets, candidates, strict=True):
                column_set[role] = column.position
        elif len({column.cells for column in candidates}) > 1:
            raise _unclear_columns(role, candidates, f"could each be the {role}")
        elif candidates:
            sets_served = column_sets if role in _HOST_ROLES else column_sets[:1]
            for column_set in sets_served:
                column_set[role] = candidates[0].position

    if column_sets[0].keys().isdisjoint({"gpu", "capability", "pci_id"}):
        raise ArchgenError("no column names the GPU", hint="say which does, with --column gpu=HEADER")
    return column_sets


def _column(position: int, header: TableHeader, rows: list[list[str]]) -> _TableColumn:
    cells = tuple(stated(row[position]) if position < len(row) else "" for row in rows)
    return _TableColumn(
        position=position,
        title=header.cells[position],
        heading=header.headings[position],
        cells=cells,
        values=tuple(cell for cell in dict.fromkeys(cells) if cell),
    )


def _candidates(role: str, free: list[_TableColumn], gpu_columns: list[_TableColumn]) -> list[_TableColumn]:
    """Return the columns that could have a role for which the user chose none."""
    candidates = _gpu_columns(free) if role == "gpu" else _best_fitting(role, free, gpu_columns)
    if role in ("gpu", "driver") and len(candidates) == 1 and _NOT_CURRENT.search(candidates[0].heading):
        raise _unclear_columns(role, candidates, f"may not be today's {role}")
    return candidates


def _gpu_columns(free: list[_TableColumn]) -> list[_TableColumn]:
    headed = [column for column in free if "gpu" in column.roles and not column.holds_numbers()]
    if not headed:
        return []
    # The main column is one that names a known GPU, and then the one with the least vague heading.
    main = max(headed, key=lambda column: (any(map(capabilities_in, column.values)), -column.roles["gpu"]))
    # `GPU 2` and `Accelerator` beside `GPU` are more cards. `Planned GPU` or `Slot 2` may be anything.
    certain = [
        column
        for column in headed
        if column.heading == main.heading or NUMBERED_GPU.fullmatch(column.heading)
    ]
    others = [column for column in free if column not in certain and _names_other_gpus(column, main)]
    if others and not all(PLAIN_GPU.fullmatch(column.heading) for column in (main, *others)):
        raise _unclear_columns("gpu", sorted([main, *others]), "each name GPUs")
    return sorted(certain + others)


def _names_other_gpus(column: _TableColumn, main: _TableColumn) -> bool:
    """Whether, in some row, a column names a GPU that the main GPU column does not."""
    if "gpu" not in column.roles and (column.roles or _LOCATION_OR_ID.search(column.heading)):
        return False
    has_clear_heading = column.roles.get("gpu") == 0 and not column.holds_numbers()
    for cell, main_cell in set(zip(column.cells, main.cells, strict=True)):
        if has_clear_heading and not capabilities_in(cell):
            # The cell may name a GPU that the catalogue lacks.
            if cell != main_cell and model_like_words(cell) and not is_other_vendor(cell):
                return True
        elif (has_clear_heading or names_a_model(cell)) and capabilities_in(cell) - capabilities_in(
            main_cell
        ):
            return True
    return False


def _best_fitting(role: str, free: list[_TableColumn], gpu_columns: list[_TableColumn]) -> list[_TableColumn]:
    """Of the columns whose heading and values both fit a role, return those with the least vague heading."""
    headed = [column for column in free if role in column.roles and column.values]
    fitting = [column for column in headed if _values_fit(role, column, gpu_columns)]
    if headed and not fitting and role in ("count", "driver"):
        values = listed(map(shortened, headed[0].values), 3)
        raise _unclear_columns(role, headed[:1], f"holds {values}, which may not be the {role}")
    vagueness = min((column.roles[role] for column in fitting), default=0)
    best = [column for column in fitting if column.roles[role] == vagueness]
    if len(gpu_columns) > 1:
        # Empty columns are included, so that each GPU column is paired with the column that is its own.
        best += [column for column in free if column.roles.get(role) == vagueness and not column.values]
    return sorted(best)


def _values_fit(role: str, column: _TableColumn, gpu_columns: list[_TableColumn]) -> bool:
    has_vaguest_heading = column.roles[role] == len(HEADINGS[role]) - 1
    if role == "host":
        return not column.holds_numbers()
    if role == "hosts_counted":
        return column.holds_numbers()
    if role == "count":
        counts = [count_in(cell) for cell in column.cells if cell]
        if has_vaguest_heading and "number" in column.heading:
            # A column that holds 0, or 1 and then 2, is the index of a card.
            return None not in counts and 0 not in counts and (1, 2) not in pairwise(counts)
        return any(count is not None for count in counts)
    if role == "capability" and has_vaguest_heading and gpu_columns:
        return _holds_capabilities(column, gpu_columns[0])
    if role == "cpu":
        return column.all_values(lambda cell: _parses(parse_cpu, cell))
    if role == "driver":
        return any(_parses(parse_driver, cell) for cell in column.values)
    return True


def _holds_capabilities(column: _TableColumn, gpu_column: _TableColumn) -> bool:
    """Check the values, because `SM` may count multiprocessors, and `Cap` may be the memory's capacity."""
    if column.all_values(_SPELLED_OUT_CAPABILITY.fullmatch):
        return True
    for cell, model in set(zip(column.cells, map(find, gpu_column.cells), strict=True)):
        if cell and model and capability_in(cell) != model.capability:
            return False
    return column.all_values(lambda cell: _parses(parse_capability, cell))


def _parses(parse: Callable[[str], object], cell: str) -> bool:
    try:
        return bool(parse(cell))
    except ArchgenError:
        return False


def _unclear_columns(role: str, columns: Sequence[_TableColumn], predicate: str) -> ArchgenError:
    """Return the error that asks the user for `--column`. `predicate` ends its sentence."""
    noun = "columns" if len(columns) > 1 else "column"
    titles = " and ".join(f"'{column.title}'" for column in columns)
    options = " or ".join("--column " + shlex.quote(f"{role}={column.title}") for column in columns)
    alternative = "repeat it to read several" if role == "gpu" else f"--column {role}=none reads none"
    return ArchgenError(f"the {noun} {titles} {predicate}", hint=f"answer with {options}; {alternative}")
