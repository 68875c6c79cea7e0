"""Read an edited file afresh, and confirm that it holds and loads what the edit intended."""

from archgen._binary.formats.source import Source, crc_of
from archgen._binary.units.reader import Binary, read
from archgen._binary.units.unit import Host, Unit
from archgen._model.code import NATIVE, OUTSIDE_SECTIONS, Load, badness
from archgen._model.fleet import Fleet
from archgen._rewrite.editor.edit import CannotEditError, Change, Edit, entries_after
from archgen._rule.links import loading

_OUR_FAULT = "; that is a fault in archgen, please report it"


def confirm(before: Binary, edit: Edit, written: Source, fleet: Fleet) -> None:
    """Raise CannotEditError unless `written` is `before` with this edit, and no GPU is worse off for it."""
    after = read(before.member._replace(content=written))
    if after.unread:
        raise CannotEditError(f"the edited copy is damaged ({after.unread[0].fact}){_OUR_FAULT}")

    old_units = _units_in_wrapper_order(before)
    new_units = _units_in_wrapper_order(after)
    if len(old_units) != len(new_units) or before.links != after.links or before.own_name != after.own_name:
        raise CannotEditError(
            f"the edited copy differs in its units, its libraries or its soname{_OUR_FAULT}"
        )

    pairs = list(zip(old_units, new_units, strict=True))
    for old, new in pairs:
        if not _is_as_intended(old, new, edit.get(old, Change())):
            raise CannotEditError(f"in the edited copy, {old.name} is not as intended{_OUR_FAULT}")
    for gpu in fleet.gpus:
        old_loads = loading(before.units, gpu).loads
        new_loads = loading(after.units, gpu).loads
        for old, new in pairs:
            is_cured = gpu in edit.get(old, Change()).cures
            if not _loads_as_intended(old_loads.get(old), new_loads.get(new), is_cured):
                raise CannotEditError(
                    f"in the edited copy, {gpu} would load other code from {old.name}{_OUR_FAULT}"
                )


def _units_in_wrapper_order(binary: Binary) -> list[Unit]:
    """A binary's units, in an order that an edit does not change.

    In each host file, the units with a wrapper come first, found through the wrappers as the CUDA runtime
    finds them. That tests the pointers too. The units with no wrapper follow, and never change their order.
    """
    by_host: dict[Host, dict[int | None, Unit]] = {}
    for unit in binary.units:
        by_host.setdefault(unit.host, {})[unit.container.offset] = unit
    ordered: list[Unit] = []
    for host, by_offset in by_host.items():
        ordered += [
            by_offset[pointer.target] for pointer in host.layout.pointers() if pointer.target in by_offset
        ]
        ordered += by_offset.values()
    return list(dict.fromkeys(ordered))  # each unit keeps only its first place


def _is_as_intended(old: Unit, new: Unit, change: Change) -> bool:
    """Whether `new` has the role of `old`, and the entries that `change` should leave it with."""
    if old.role is not new.role:
        return False
    if old.role in OUTSIDE_SECTIONS:
        return old.images == new.images
    return crc_of(entries_after(old, change)) == crc_of(entries_after(new, Change()))


def _loads_as_intended(was: Load | None, now: Load | None, is_cured: bool) -> bool:
    """Whether a GPU loads a unit no worse than it did, and natively if the edit was to cure it.

    `was` or `now` is None when the driver loads a device link in place of this unit.
    """
    if is_cured or was is None:
        return now is None or now.outcome in NATIVE
    if was.outcome in NATIVE:
        return now is not None and now.outcome is was.outcome and now.image == was.image
    return now is None or badness(now.outcome) <= badness(was.outcome)
