"""The part of a fleet that a build for one CPU can run on."""

from archgen._base.errors import ArchgenError
from archgen._model.fleet import Fleet, on_cpu, parse_cpu


def for_build_cpu(fleet: Fleet, machine: str) -> Fleet:
    """`machine` is as uname or CMake spells it. One that archgen does not know filters nothing."""
    try:
        cpu = parse_cpu(machine)
    except ArchgenError:
        return fleet
    return on_cpu(fleet, cpu)
