"""The files in which pip, conda and dpkg say which package installed what."""

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from archgen._binary.archives.records import rows_of
from archgen._binary.formats.source import DamageError, Source
from archgen._check.accepted.entries import package_key
from archgen._model.audit import Package

_MAX_LISTING = 256 << 20
_LISTING = re.compile(
    r"(?:^|[/\\])(?:(?P<pip>[^/\\]+)\.dist-info[/\\]RECORD|conda-meta[/\\](?P<conda>[^/\\]+)\.json|(?P<cached>info/index\.json)"
    r"|(?P<deb>DEBIAN/control)|var/lib/dpkg/(?:info/(?P<dpkg>[^/]+)\.list|(?P<status>status)))$"
)
_NEVER_A_BINARY = (".py", ".pyc", ".pyi", ".h", ".hpp", ".cuh", ".html", ".txt", ".json", ".js", ".png")


class Listing(NamedTuple):
    kind: str  # a group of _LISTING
    packages: tuple[Package, ...]
    files: tuple[str, ...] | None  # from its root; None for everything under that


def is_listing(path: str) -> bool:
    return path.endswith(("RECORD", ".json", ".list", "control", "status")) and bool(_LISTING.search(path))


def root_of(path: str) -> str:
    """The folder from which a listing's paths count."""
    match = _LISTING.search(path)
    return path[: match.start()] or path[:1] * path.startswith("/") if match else ""


def read_listing(path: str, source: Source) -> Listing | None:
    """None if it is not what its name says. Its package's files are then reported by their own names."""
    match = _LISTING.search(path)
    if not match or not match.lastgroup:
        return None
    kind, data = match.lastgroup, source.peek(0, _MAX_LISTING)
    try:
        if kind == "pip":
            name, _, version = match[kind].partition("-")
            return Listing(
                kind, (Package(package_key(name), version),), _binaries(row[0] for row in rows_of(data))
            )
        if kind in ("conda", "cached"):
            record = json.loads(data)
            package = Package(str(record["name"]), str(record["version"]))
            return Listing(kind, (package,), _binaries(record["files"]) if kind == "conda" else None)
    except (DamageError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None
    text = data.decode(errors="replace")
    if kind == "dpkg":
        files = [line.lstrip("/") for line in text.splitlines()]
        merged = (f"usr/{each}" for each in files if each.startswith(("lib", "bin/", "sbin/")))
        return Listing(kind, (Package(match[kind].partition(":")[0]),), _binaries([*files, *merged]))
    stanzas = (dict(re.findall(r"(?m)^(Package|Version): *(\S+)", each)) for each in text.split("\n\n"))
    packages = tuple(
        Package(each["Package"], each.get("Version", "")) for each in stanzas if "Package" in each
    )
    return Listing(kind, packages, () if kind == "status" else None) if packages else None


def _binaries(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(path for path in paths if not path.endswith(_NEVER_A_BINARY))
