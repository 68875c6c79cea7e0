"""What is to change in a binary, and the bytes of its containers afterwards."""

from collections.abc import Mapping
from typing import NamedTuple

from archgen._base.errors import CannotTellError
from archgen._binary.formats import fatbin
from archgen._binary.formats.source import BytesSource, Slice, Source
from archgen._binary.units.unit import Unit
from archgen._model.code import Image
from archgen._model.fleet import Gpu


class LeftAloneError(CannotTellError):
    """A file that cannot be edited with certainty. Its fact completes "left whole, as ..."."""


class Addition(NamedTuple):
    image: Image
    entry: Source  # header and payload


class Change(NamedTuple):
    drop: frozenset[Image] = frozenset()
    add: tuple[Addition, ...] = ()
    cures: frozenset[Gpu] = frozenset()  # that must load the unit natively afterwards


Edit = Mapping[Unit, Change]


def entries_after(unit: Unit, change: Change) -> list[Source]:
    source = unit.host.layout.source
    kept = (entry for entry in unit.container.entries if entry.image not in change.drop)
    return [
        *(Slice(source, entry.offset, entry.size, "an entry") for entry in kept),
        *(addition.entry for addition in change.add),
    ]


def container_after(unit: Unit, change: Change | None) -> list[Source]:
    if change is None or not (change.drop or change.add):
        return [Slice(unit.host.layout.source, unit.container.offset, unit.container.size, "a fat binary")]
    entries = entries_after(unit, change)
    return [BytesSource(fatbin.HEADER.pack(fatbin.MAGIC, sum(each.size for each in entries))), *entries]
