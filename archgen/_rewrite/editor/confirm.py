"""Read an edited file as a stranger would, and hold it to the rule."""

from archgen._binary.archives.walk import Member
from archgen._binary.formats.source import Source, crc_of
from archgen._binary.units.reader import Binary, read
from archgen._binary.units.unit import Host, Unit
from archgen._check.judge import dating_for
from archgen._model.code import NATIVE, OUTSIDE_SECTIONS, Load, badness
from archgen._model.fleet import Fleet
from archgen._rewrite.editor.edit import Change, Edit, LeftAloneError, entries_after
from archgen._rule.links import loading

_OUR_FAULT = "; that is a fault in archgen, please report it"


def confirm(before: Binary, edit: Edit, written: Source, fleet: Fleet) -> None:
    after = read(Member(before.location, written, before.form), dating_for(fleet.gpus))
    if after.unread:
        raise LeftAloneError(f"the edited copy is damaged ({after.unread[0].fact}){_OUR_FAULT}")
    old, new = _as_the_runtime_finds_them(before), _as_the_runtime_finds_them(after)
    if len(old) != len(new) or (before.libraries, before.own_name) != (after.libraries, after.own_name):
        raise LeftAloneError(f"the edited copy has other units or links{_OUR_FAULT}")
    twins = dict(zip(old, new, strict=True))
    for unit, twin in twins.items():
        is_intact = unit.role is twin.role and (
            unit.images == twin.images
            if unit.role in OUTSIDE_SECTIONS
            else crc_of(entries_after(unit, edit.get(unit, Change())))
            == crc_of(entries_after(twin, Change()))
        )
        if not is_intact:
            raise LeftAloneError(f"in the edited copy, {unit.name} is not as intended{_OUR_FAULT}")
    for gpu in fleet.gpus:
        was, now = loading(before.units, gpu).loads, loading(after.units, gpu).loads
        for unit, twin in twins.items():
            if not _is_right(was.get(unit), now.get(twin), gpu in edit.get(unit, Change()).cures):
                raise LeftAloneError(
                    f"in the edited copy, {gpu} would load other code from {unit.name}{_OUR_FAULT}"
                )


def _as_the_runtime_finds_them(binary: Binary) -> list[Unit]:
    """By wrapper, which tests the pointers too; then those that have none, which never change their order."""
    hosts: dict[Host, dict[int | None, Unit]] = {}
    for unit in binary.units:
        hosts.setdefault(unit.host, {})[unit.container.offset] = unit
    found: dict[Unit, None] = {}
    for host, units in hosts.items():
        found |= {
            units[pointer.target]: None for pointer in host.layout.pointers() if pointer.target in units
        }
        found |= dict.fromkeys(units.values())
    return list(found)


def _is_right(was: Load | None, now: Load | None, cured: bool) -> bool:
    """None is a unit for which another stands in."""
    if cured or was is None:
        return now is None or now.outcome in NATIVE
    if was.outcome in NATIVE:
        return now is not None and now.outcome is was.outcome and now.image == was.image
    return now is None or badness(now.outcome) <= badness(was.outcome)
