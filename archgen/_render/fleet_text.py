"""A fleet file, as a person would have written it."""

import re
from collections.abc import Iterator, Sequence

import yaml

from archgen._fleet.file import Settings
from archgen._fleet.scan.update import Kept
from archgen._model.fleet import Gpu
from archgen._model.versions import Driver

_WIDTH = 100


def fleet_text(gpus: Sequence[Gpu], kept: Kept) -> str:
    above, below = kept.around_rows or _around_rows(kept.settings)
    return above + "gpus:\n" + "".join(f"{line}\n" for gpu in gpus for line in _row(gpu)) + below


def _around_rows(settings: Settings) -> tuple[str, str]:
    above = "version: 1\n" + (f"{_driver(settings.driver)}\n" if settings.driver else "")
    above += f"cpu: {settings.cpu}\n" if settings.cpu else ""
    below = []
    for section, pairs in (("aliases", settings.aliases), ("policy", settings.policy)):
        if pairs:
            below += [f"{section}:", *(f"  {_scalar(key)}: {_scalar(value)}" for key, value in pairs.items())]
    return above, "".join(f"{line}\n" for line in below)


def _row(gpu: Gpu) -> Iterator[str]:
    yield f"  - name: {_scalar(gpu.name)}"
    yield f"    capability: {gpu.capability}"
    yield f"    count: {gpu.count}"
    if gpu.driver:
        yield f"    {_driver(gpu.driver)}"
    if gpu.cuda_compat:
        yield f"    cuda_compat: {gpu.cuda_compat}"
    if gpu.cpu:
        yield f"    cpu: {gpu.cpu}"
    one_line = ",".join(gpu.hosts)
    if len(one_line) > _WIDTH and gpu.hosts[1:]:
        yield "    hosts:"
        yield from (f"      - {_scalar(hosts)}" for hosts in gpu.hosts)
    elif one_line:
        yield f"    hosts: {_scalar(one_line)}"


def _driver(driver: Driver) -> str:
    """Quoted where another program's YAML reader would make 550.9 of it."""
    return f"driver: {driver.text!r}" if re.fullmatch(r"\d+\.\d*0", driver.text) else f"driver: {driver}"


def _scalar(text: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9]([\w .,()/\[\]-]*[\w)\]])?", text, re.ASCII) and text.lower() != "null":
        return text
    return yaml.safe_dump(text, default_style='"', width=1 << 30).strip()
