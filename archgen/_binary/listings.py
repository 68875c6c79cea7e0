"""The files in which pip, conda and dpkg say which package installed what."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from archgen._binary.formats.source import DamageError, Source
from archgen._binary.python_files import is_telling
from archgen._model.facts import Package
from archgen._model.location import Location

_MAX_LISTING = 256 << 20
_LISTING_PATH = re.compile(
    r"""(?:^|[/\\])(?:
        (?P<pip>[^/\\]+)\.dist-info[/\\]RECORD
      | conda-meta[/\\](?P<conda>[^/\\]+)\.json
      | (?P<conda_package>info/index\.json)
      | (?P<deb>DEBIAN/control)
      | var/lib/dpkg/info/(?P<dpkg>[^/]+)\.list
      | var/lib/dpkg/(?P<dpkg_status>status)
    )$""",
    re.VERBOSE,
)
_LISTING_ENDINGS = ("RECORD", ".json", ".list", "control", "status")
_LOADED_AT_RUN_TIME = re.compile(r"(?i)\.(so(\.\d+)*|dll|pyd|cubin|fatbin)$")
_NEVER_A_BINARY = (".py", ".pyc", ".pyi", ".h", ".hpp", ".cuh", ".html", ".txt", ".json", ".js", ".png")


class RecordedLibrary(NamedTuple):
    """What a RECORD says of a file that a program loads."""

    digest: str
    size: int | None


class Listing(NamedTuple):
    location: Location
    kind: str  # the name of a group of _LISTING_PATH
    packages: tuple[Package, ...]  # one, except in dpkg's status file
    files: tuple[str, ...] | None  # from its root; None for everything under that root
    libraries: Mapping[str, "RecordedLibrary"] = {}  # by path; only a RECORD has these

    def location_of(self, path: str) -> Location:
        return self.location.beside(os.path.join(root_of(self.location.path), path))


def is_listing(path: str) -> bool:
    return path.endswith(_LISTING_ENDINGS) and _LISTING_PATH.search(path) is not None


def root_of(listing_path: str) -> str:
    """The folder from which a listing's paths count."""
    match = _LISTING_PATH.search(listing_path)
    if match is None:
        return ""
    if match.start() == 0 and listing_path.startswith("/"):
        return "/"
    return listing_path[: match.start()]


def read_listing(location: Location, source: Source) -> Listing | None:
    """None if it is not what its name says. Its package's files are then reported by their own names."""
    match = _LISTING_PATH.search(location.path)
    if match is None or match.lastgroup is None:
        return None
    kind = match.lastgroup
    try:
        data = source.peek(0, _MAX_LISTING)
        packages, files = _READERS[kind](match[kind], data)
        libraries = _recorded_libraries(data) if kind == "pip" else {}
    except (DamageError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None
    return Listing(location, kind, tuple(packages), files, libraries) if packages else None


_Contents = tuple[list[Package], tuple[str, ...] | None]


def _pip_record(folder_name: str, data: bytes) -> _Contents:
    from packaging.utils import canonicalize_name

    from archgen._binary.archives.records import rows_of

    name, _, version = folder_name.partition("-")
    return [Package(canonicalize_name(name), version)], _binaries(row[0] for row in rows_of(data))


def _recorded_libraries(record: bytes) -> dict[str, RecordedLibrary]:
    from archgen._binary.archives.records import rows_of

    libraries = {}
    for row in rows_of(record):
        path, digest, size, *_ = *row, "", ""
        if _LOADED_AT_RUN_TIME.search(path):
            libraries[path] = RecordedLibrary(digest, int(size) if size.isdecimal() else None)
    return libraries


def _conda_record(_: str, data: bytes) -> _Contents:
    record = json.loads(data)
    return [Package(str(record["name"]), str(record["version"]))], _binaries(record["files"])


def _conda_index(_: str, data: bytes) -> _Contents:
    record = json.loads(data)
    return [Package(str(record["name"]), str(record["version"]))], None


def _dpkg_list(name: str, data: bytes) -> _Contents:
    files = [line.lstrip("/") for line in data.decode(errors="replace").splitlines()]
    # On a merged system, /lib and /bin are links into /usr.
    merged = [f"usr/{path}" for path in files if path.startswith(("lib", "bin/", "sbin/"))]
    return [Package(name.partition(":")[0])], _binaries([*files, *merged])


def _deb_control(_: str, data: bytes) -> _Contents:
    return _stanzas(data), None


def _dpkg_status(_: str, data: bytes) -> _Contents:
    return _stanzas(data), ()


def _stanzas(data: bytes) -> list[Package]:
    packages = []
    for stanza in data.decode(errors="replace").split("\n\n"):
        fields = dict(re.findall(r"(?m)^(Package|Version): *(\S+)", stanza))
        if "Package" in fields:
            packages.append(Package(fields["Package"], fields.get("Version", "")))
    return packages


def _binaries(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(path for path in paths if not path.endswith(_NEVER_A_BINARY) or is_telling(path))


# Where two listings name one file, the earlier kind has it.
_READERS = {
    "pip": _pip_record,
    "conda": _conda_record,
    "deb": _deb_control,
    "conda_package": _conda_index,
    "dpkg": _dpkg_list,
    "dpkg_status": _dpkg_status,
}
KINDS = tuple(_READERS)
