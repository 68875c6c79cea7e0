"""Read pylock.toml, the lock file of PEP 751."""

from collections.abc import Collection, Iterator
from pathlib import Path

from packaging.pylock import PackageArchive, PackageWheel, Pylock

from archgen._audit.fetching.platforms import Platform
from archgen._audit.fetching.resolution import Offer, RemoteFile
from archgen._audit.fetching.toml_files import Table
from archgen._base.errors import ArchgenError


def pylock_offers(
    lock: Table, folder: str, platform: Platform, extras: Collection[str] = (), groups: Collection[str] = ()
) -> Iterator[Offer]:
    """Yield the packages that are installed with these extras, these groups and the default groups.

    Pylock.select() is not used: it fails on a package with no wheel, which must not stop the others' audit.
    """
    _fill_in_missing_hashes(lock)
    pylock = Pylock.from_dict(lock)
    environment: dict[str, str | frozenset[str]] = {
        **platform.markers,
        "extras": frozenset(extras),
        "dependency_groups": frozenset((*(pylock.default_groups or ()), *groups)),
    }
    for package in pylock.packages:
        if package.marker and not package.marker.evaluate(environment, context="lock_file"):
            continue
        if package.requires_python and platform.python.fitted_to(package.requires_python) is None:
            fact = f"its {package.name} is for Python {package.requires_python}, and not {platform.python}"
            raise ArchgenError(fact, hint="say which Python the hosts have: --python X.Y")
        files = [_file(wheel, folder) for wheel in package.wheels or ()]
        has_source = bool(package.sdist or package.vcs or package.directory)
        if package.archive:
            files.append(_file(package.archive, folder))
            has_source = not files[-1].name.endswith(".whl")
        yield Offer(name=package.name, version=str(package.version or ""), files=files, has_source=has_source)


def _fill_in_missing_hashes(lock: Table) -> None:
    """Give each file without hashes a placeholder, because packaging rejects such a file.

    uv 0.9 writes `hashes = {}` for a file whose index publishes no hash.
    """
    for package in lock.get("packages", ()):
        for file in (*package.get("wheels", ()), package.get("sdist"), package.get("archive")):
            if file and not file.get("hashes"):
                file["hashes"] = {"sha256": ""}


def _file(file: PackageWheel | PackageArchive, folder: str) -> RemoteFile:
    url = Path(folder, file.path).absolute().as_uri() if file.path else file.url or ""
    return RemoteFile(url=url.partition("#")[0], sha256=file.hashes.get("sha256", "").lower())
