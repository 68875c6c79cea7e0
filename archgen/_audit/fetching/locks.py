"""pylock.toml and uv.lock: the address of each wheel that they would install on a platform."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from packaging import tags
from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename

from archgen._audit.fetching.platforms import Platform
from archgen._audit.fetching.wanted import Wanted, no_wheel
from archgen._base.errors import ArchgenError
from archgen._base.text import read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_MAX_MIB = 64
_Table = dict[str, Any]


def is_lock_file(path: str) -> bool:
    return path.endswith((".lock", ".toml"))


def read_lock(path: str, platform: Platform) -> Wanted:
    wanted, hint = Wanted([], [], [], is_complete=True), "give pylock.toml, uv.lock or a requirements file"
    try:
        lock = tomllib.loads(read_text(path, _MAX_MIB))
        if platform.markers["python_full_version"] not in SpecifierSet(lock.get("requires-python", "")):
            fact = f"it is for Python {lock['requires-python']}, and not {platform.version}"
            raise ArchgenError(fact, place=path, hint="say which Python the hosts have: --python X.Y")
        if "lock-version" in lock:
            packages = [each for each in lock.get("packages", ()) if _applies(each, platform, lock)]
        elif "version" in lock and "package" in lock:
            packages = list(_uv_packages(lock, platform))
        else:
            raise ArchgenError("this is not a lock file that archgen reads", place=path, hint=hint)
        ranks = _ranks(platform)
        for package in packages:
            if address := _best_wheel(package, ranks, os.path.dirname(path)):
                wanted.lines.append(f"{package['name']} @ {address}")
            else:
                why = f"the lock file has no wheel of it for Python {platform.version} on {platform.cpu}"
                wanted.unfetched.append(no_wheel(package["name"], why))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ArchgenError(f"not a valid lock file ({error})", place=path, hint=hint) from None
    return wanted


def _applies(entry: _Table, platform: Platform, lock: _Table | None = None) -> bool:
    if "marker" not in entry:
        return True
    groups = (
        {"extras": frozenset(), "dependency_groups": frozenset(lock.get("default-groups", ()))}
        if lock
        else {}
    )
    return Marker(entry["marker"]).evaluate(platform.markers | groups)


def _uv_packages(lock: _Table, platform: Platform) -> Iterator[_Table]:
    """What the project's own packages depend on, without their extras and groups. uv marks the edges."""
    by_name: dict[str, list[_Table]] = {}
    for package in lock["package"]:
        by_name.setdefault(package["name"], []).append(package)
    own = [each for each in lock["package"] if each["source"].keys() & {"editable", "virtual"}]
    pending = [edge for each in own for edge in each.get("dependencies", ())]
    pending += lock.get("manifest", {}).get("requirements", ())  # a script's lock has no project
    met = {(id(each), "") for each in own}
    while pending:
        edge = pending.pop()
        for package in by_name[edge["name"]] if _applies(edge, platform) else ():
            if all(edge.get(key, package.get(key)) == package.get(key) for key in ("version", "source")):
                for extra in {"", *edge.get("extra", ())} - {
                    extra for known, extra in met if known == id(package)
                }:
                    met.add((id(package), extra))
                    pending += (
                        package.get("optional-dependencies", {}).get(extra, ())
                        if extra
                        else package.get("dependencies", ())
                    )
                    yield from [package] * (not extra)


def _ranks(platform: Platform) -> dict[tags.Tag, int]:
    interpreter = "cp{}{}".format(*platform.python)
    supported = (
        *tags.cpython_tags(platform.python, [interpreter], platform.tags),
        *tags.compatible_tags(platform.python, interpreter, platform.tags),
    )
    return {tag: rank for rank, tag in enumerate(supported)}


def _best_wheel(package: _Table, ranks: dict[tags.Tag, int], folder: str) -> str | None:
    source, offers = package.get("source", {}), []
    for wheel in (*package.get("wheels", ()), *filter(None, [package.get("archive")])):
        local = os.path.join(folder, source.get("registry", ""), wheel.get("path") or source.get("path", ""))
        address = wheel.get("url") or Path(local).absolute().as_uri()
        name = unquote(address.partition("#")[0].partition("?")[0].rpartition("/")[2])
        fitting = (
            [ranks[tag] for tag in parse_wheel_filename(name)[3] if tag in ranks]
            if name.endswith(".whl")
            else []
        )
        digest = wheel.get("hashes", {}).get("sha256") or wheel.get("hash", "").removeprefix("sha256:")
        if fitting:
            offers.append((min(fitting), address.partition("#")[0] + f"#sha256={digest}" * digest.isalnum()))
    return str(min(offers)[1]) if offers else None
