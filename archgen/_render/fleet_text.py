"""Write a fleet file, laid out as a person would lay it out."""

import re
from collections.abc import Iterator, Sequence

import yaml

from archgen._fleet.file import FleetSettings
from archgen._fleet.scan.update import KeptParts
from archgen._model.fleet import Gpu
from archgen._model.versions import Driver

_MAX_HOSTS_WIDTH = 100
_NEEDS_NO_QUOTES = re.compile(r"[A-Za-z0-9]([\w .,()/\[\]-]*[\w)\]])?", re.ASCII)


def fleet_text(gpus: Sequence[Gpu], kept: KeptParts) -> str:
    """Return a fleet file that has these rows, amid what is kept of the file that it replaces."""
    above, below = kept.around_rows or _settings_text(kept.settings)
    lines = ["gpus:"]
    for gpu in gpus:
        lines += _row_lines(gpu)
    return above + _joined(lines) + below


def _settings_text(settings: FleetSettings) -> tuple[str, str]:
    """Return the text that goes above the rows, and the text that goes below them."""
    above = ["version: 1"]
    if settings.driver:
        above.append(_driver_line(settings.driver))
    if settings.cpu:
        above.append(f"cpu: {settings.cpu}")
    below = []
    for section, pairs in (("aliases", settings.aliases), ("policy", settings.policy)):
        if pairs:
            below.append(f"{section}:")
            below += [f"  {_scalar(key)}: {_scalar(value)}" for key, value in pairs.items()]
    return _joined(above), _joined(below)


def _row_lines(gpu: Gpu) -> Iterator[str]:
    yield f"  - name: {_scalar(gpu.name)}"
    yield f"    capability: {gpu.capability}"
    yield f"    count: {gpu.count}"
    if gpu.driver:
        yield f"    {_driver_line(gpu.driver)}"
    if gpu.cuda_compat:
        yield f"    cuda_compat: {gpu.cuda_compat}"
    if gpu.cpu:
        yield f"    cpu: {gpu.cpu}"
    all_hosts = ",".join(gpu.hosts)
    if len(all_hosts) > _MAX_HOSTS_WIDTH and len(gpu.hosts) > 1:
        yield "    hosts:"
        for host_range in gpu.hosts:
            yield f"      - {_scalar(host_range)}"
    elif all_hosts:
        yield f"    hosts: {_scalar(all_hosts)}"


def _driver_line(driver: Driver) -> str:
    # A version such as 550.90 is quoted, or another program's YAML reader would make 550.9 of it.
    if re.fullmatch(r"\d+\.\d*0", driver.text):
        return f"driver: {driver.text!r}"
    return f"driver: {driver}"


def _scalar(text: str) -> str:
    """Return text as a YAML scalar on one line, in quotes only if it may need them."""
    if _NEEDS_NO_QUOTES.fullmatch(text) and text.lower() != "null":
        return text
    return yaml.safe_dump(text, default_style='"', width=1 << 30).strip()


def _joined(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
