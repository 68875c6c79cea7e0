"""Read pylock.toml and uv.lock, to find the wheel of each package that they would install on a platform."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from packaging import tags
from packaging.markers import Marker
from packaging.pylock import PackageArchive, PackageWheel, Pylock, PylockValidationError
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename

from archgen._audit.fetching.platforms import Platform
from archgen._audit.fetching.requirements import RequirementSet
from archgen._base.errors import ArchgenError
from archgen._base.text import read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_MAX_MIB = 64
_HINT = "give pylock.toml, uv.lock or a requirements file"
_Table = dict[str, Any]


class _LockedFile(NamedTuple):
    url: str
    sha256: str  # empty if the lock file gives none


class _LockedPackage(NamedTuple):
    name: str
    files: list[_LockedFile]  # its wheels for all platforms, or an archive that may be a wheel


def is_lock_file(path: str) -> bool:
    return path.endswith((".lock", ".toml"))


def read_lock(path: str, platform: Platform) -> RequirementSet:
    """Return a `NAME @ URL` requirement for each wheel that the lock file would install on the platform."""
    requirements = RequirementSet(follow_dependencies=False)
    tag_ranks = _tag_ranks(platform)
    try:
        for package in _locked_packages(path, platform):
            if url := _best_wheel_url(package.files, tag_ranks):
                requirements.lines.append(f"{package.name} @ {url}")
            else:
                why = f"the lock file has no wheel of it for Python {platform.version} on {platform.cpu}"
                requirements.set_aside(package.name, why)
    except (PylockValidationError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ArchgenError(f"not a valid lock file ({error})", place=path, hint=_HINT) from None
    return requirements


def _locked_packages(path: str, platform: Platform) -> Iterator[_LockedPackage]:
    lock = tomllib.loads(read_text(path, _MAX_MIB))
    if platform.markers["python_full_version"] not in SpecifierSet(lock.get("requires-python", "")):
        fact = f"this lock file is for Python {lock['requires-python']}, and not {platform.version}"
        raise ArchgenError(fact, place=path, hint="say which Python the hosts have: --python X.Y")
    folder = os.path.dirname(path)
    if "lock-version" in lock:
        yield from _pylock_packages(lock, folder, platform)
    elif "version" in lock and "package" in lock:
        for package in _uv_packages(lock, platform):
            yield _LockedPackage(name=package["name"], files=_uv_files(package, folder))
    else:
        raise ArchgenError("this is not a lock file that archgen reads", place=path, hint=_HINT)


def _pylock_packages(lock: _Table, folder: str, platform: Platform) -> Iterator[_LockedPackage]:
    """Yield the packages that a pylock.toml installs with its default groups and no extras.

    Pylock.select() is not used: it fails on a package with no wheel, which must not stop the others' audit.
    """
    _fill_in_missing_hashes(lock)
    pylock = Pylock.from_dict(lock)
    environment: dict[str, str | frozenset[str]] = {
        **platform.markers,
        "extras": frozenset(),
        "dependency_groups": frozenset(pylock.default_groups or ()),
    }
    for package in pylock.packages:
        if package.marker and not package.marker.evaluate(environment):
            continue
        files = [_pylock_file(wheel, folder) for wheel in package.wheels or ()]
        if package.archive:
            files.append(_pylock_file(package.archive, folder))
        yield _LockedPackage(name=package.name, files=files)


def _fill_in_missing_hashes(lock: _Table) -> None:
    """Give each file without hashes a placeholder, because packaging rejects such a file.

    uv 0.9 writes `hashes = {}` for a file whose index publishes no hash.
    """
    for package in lock.get("packages", ()):
        for file in (*package.get("wheels", ()), package.get("sdist"), package.get("archive")):
            if file and not file.get("hashes"):
                file["hashes"] = {"sha256": ""}


def _pylock_file(file: PackageWheel | PackageArchive, folder: str) -> _LockedFile:
    url = file.url or Path(folder, file.path or "").absolute().as_uri()
    return _LockedFile(url=url, sha256=file.hashes.get("sha256", ""))


def _uv_packages(lock: _Table, platform: Platform) -> Iterator[_Table]:
    """Yield all that the project of a uv.lock depends on, leaving out the project's own extras and groups.

    uv puts markers on the dependencies and not on the packages, so the dependency graph has to be walked.
    """
    packages_by_name: dict[str, list[_Table]] = {}
    pending: list[_Table] = []  # dependencies that are still to be followed
    visited: set[tuple[int, str]] = (
        set()
    )  # a package's id with one of its extras, or "" for the package itself
    for package in lock["package"]:
        packages_by_name.setdefault(package["name"], []).append(package)
        is_part_of_project = bool(package["source"].keys() & {"editable", "virtual"})
        if is_part_of_project:
            pending += package.get("dependencies", ())
            visited.add((id(package), ""))
    pending += lock.get("manifest", {}).get("requirements", ())  # a script's lock file has no project

    while pending:
        dependency = pending.pop()
        if "marker" in dependency and not Marker(dependency["marker"]).evaluate(platform.markers):
            continue
        for package in packages_by_name[dependency["name"]]:
            if not _refers_to(dependency, package):
                continue
            for extra in ("", *dependency.get("extra", ())):
                if (id(package), extra) in visited:
                    continue
                visited.add((id(package), extra))
                if extra:
                    pending += package.get("optional-dependencies", {}).get(extra, ())
                else:
                    pending += package.get("dependencies", ())
                    yield package


def _refers_to(dependency: _Table, package: _Table) -> bool:
    """Whether the package has the dependency's version and source, as far as the dependency gives them."""
    return all(dependency[key] == package.get(key) for key in ("version", "source") if key in dependency)


def _uv_files(package: _Table, folder: str) -> list[_LockedFile]:
    source = package["source"]
    files = []
    for wheel in package.get("wheels", ()):
        # A wheel without a URL is in a local registry, or is itself the package's source.
        path = os.path.join(folder, source.get("registry", ""), wheel.get("path") or source.get("path", ""))
        url = wheel.get("url") or Path(path).absolute().as_uri()
        files.append(_LockedFile(url=url, sha256=wheel.get("hash", "").removeprefix("sha256:")))
    return files


def _tag_ranks(platform: Platform) -> dict[tags.Tag, int]:
    """A rank for each wheel tag that the platform supports. The lowest is the most preferred."""
    major, minor = platform.python
    interpreter = f"cp{major}{minor}"
    supported_tags = (
        *tags.cpython_tags(platform.python, [interpreter], platform.tags),
        *tags.compatible_tags(platform.python, interpreter, platform.tags),
    )
    return {tag: rank for rank, tag in enumerate(supported_tags)}


def _best_wheel_url(files: list[_LockedFile], tag_ranks: dict[tags.Tag, int]) -> str | None:
    """The URL of the wheel with the most preferred tag, with its hash as a fragment, or None if none fits."""
    candidates = []
    for file in files:
        url = file.url.partition("#")[0]
        file_name = unquote(url.partition("?")[0].rpartition("/")[2])
        if not file_name.endswith(".whl"):
            continue
        _, _, _, wheel_tags = parse_wheel_filename(file_name)
        if file.sha256.isalnum():
            url += f"#sha256={file.sha256}"
        candidates += [(tag_ranks[tag], url) for tag in wheel_tags if tag in tag_ranks]
    if not candidates:
        return None
    _, best_url = min(candidates)
    return best_url
