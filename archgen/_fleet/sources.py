"""Which fleet is meant. It is never the build host's own GPU unless that is asked for."""

import os
from collections.abc import Sequence

from archgen._base.errors import ArchgenError, at
from archgen._catalog.gpus import host_cpu, identify
from archgen._fleet.names import Names
from archgen._model.fleet import Fleet, Gpu
from archgen._model.versions import capability_in, parse_driver

VARIABLE = "ARCHGEN_FLEET"
DEFAULT_FILE = "fleet.yaml"


def has_default_fleet() -> bool:
    return bool(os.environ.get(VARIABLE)) or os.path.lexists(DEFAULT_FILE)


def fleet_from_file(path: str | None) -> Fleet:
    """The file that was named, else the environment's, else ./fleet.yaml."""
    from archgen._fleet.file import load_fleet

    if path == "":
        raise ArchgenError("the fleet file's name is empty", hint="is a variable in the command unset?")
    named = path or os.environ.get(VARIABLE)
    if not path and not has_default_fleet():
        hint = "give --fleet FILE, --gpu NAME or --local; `archgen scan -o fleet.yaml` writes a file"
        if os.path.exists("fleet.yml"):
            hint = f"rename fleet.yml to {DEFAULT_FILE}, or give --fleet fleet.yml"
        raise ArchgenError(f"no fleet was given, and there is no {DEFAULT_FILE} here", hint=hint)
    if named and not path and not os.path.exists(named):
        raise ArchgenError(
            "there is no such file", place=named, hint=f"${VARIABLE} names it; correct or unset that"
        )
    return load_fleet(named or DEFAULT_FILE)


def fleet_from_names(texts: Sequence[str]) -> Fleet:
    names, gpus = Names({}), []
    with at("--gpu"):
        rows = [row for text in texts for row in names.in_row(text.strip(), "repeat it: --gpu T4 --gpu A100")]
        for name, count in rows:
            model = identify(name)
            label, cpu = model.name if capability_in(name) else name, host_cpu(model, model.capability)
            gpus.append(Gpu(label, model.capability, 1 if count is None else count, cpu=cpu))
    warnings = tuple(f"--gpu: {doubt}" for row in rows if (doubt := names.doubt(row.name)))
    return Fleet(tuple(gpus), source="--gpu", warnings=warnings)


def with_default_driver(fleet: Fleet, driver: str | None) -> Fleet:
    if driver is None:
        return fleet
    with at("--driver"):
        default = parse_driver(driver)
    return fleet._replace(gpus=tuple(gpu._replace(driver=gpu.driver or default) for gpu in fleet.gpus))
