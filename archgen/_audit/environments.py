"""Read a Python environment as its Python would: with all the folders that it imports from."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from glob import escape, glob
from pathlib import Path

from archgen._binary.archives.folders import real_path
from archgen._binary.archives.names import looks_like_a_binary
from archgen._binary.facts import Detail
from archgen._binary.listings import Listing, root_of
from archgen._binary.python_files import ImportPaths
from archgen._binary.survey import Survey, outside_paths, read_member, survey_of, walk_with_listings
from archgen._binary.units.workers import Workers, examine_all

# Build tools leave their compiler probes here, built for the default target.
_PROBE_FOLDERS = ("CMakeFiles", "meson-private")


def active_environment() -> list[str]:
    """The one that the shell has activated, else that of the Python which runs archgen."""
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if os.path.isdir(folder := os.environ.get(variable, "")):
            return [folder]
    if sys.prefix != sys.base_prefix or os.path.isdir(os.path.join(sys.prefix, "conda-meta")):
        return [sys.prefix]
    import site

    folders = (
        *site.getsitepackages(),
        site.getusersitepackages(),
        *os.environ.get("PYTHONPATH", "").split(os.pathsep),
    )
    return [folder for folder in dict.fromkeys(folders) if os.path.isdir(folder)]


def read_with_import_folders(paths: Sequence[str], detail: Detail, workers: Workers) -> Survey:
    """Read the paths, and then the folders elsewhere that their .pth files and editable installs name."""
    paths = [*paths, *(folder for path in paths for folder in _inherited_folders(path))]
    read = partial(read_member, detail)
    walk = walk_with_listings(paths)
    members = list(examine_all(walk, read, workers))
    already_read = {Path(real_path(path)) for path in paths}
    for document, path in list(_outside_files_and_folders(members)):
        real = Path(real_path(path))
        if not already_read.isdisjoint((real, *real.parents)):
            continue
        further_walk = walk_with_listings([path], partial(_is_not_imported, path, frozenset(already_read)))
        members += examine_all(further_walk, read, workers)
        already_read.add(real)
        walk.other_names |= further_walk.other_names
        for reached in walk.files_under.values():
            if document.location.file in reached:
                reached |= further_walk.files_under[path]
    return survey_of(walk, members)


def _on_disk(path: str) -> list[str]:
    """The folder or libraries that an import path stands for. A hook names a module without its ending."""
    if os.path.isdir(real_path(path)):
        return [path]
    files = [path, *glob(f"{escape(path)}.*")]
    return [file for file in files if looks_like_a_binary(file) and os.path.isfile(file)]


def _outside_files_and_folders(members: Sequence[object]) -> Iterator[tuple[ImportPaths, str]]:
    """Python reads a .pth file only in a folder into which packages are installed."""
    sites = {root_of(member.location.path) for member in members if isinstance(member, Listing)}
    for member in members:
        if not isinstance(member, ImportPaths) or len(member.location.parts) > 1:
            continue  # all the files of an archive or an image are read in any case
        folder = os.path.dirname(member.location.path)
        if folder in sites or folder.endswith("-packages"):
            for location in outside_paths(member):
                yield from ((member, path) for path in _on_disk(location.path))


def _is_not_imported(top: str, already_read: frozenset[Path], path: str) -> bool:
    """A project's folder also holds its version control, its environments and its build's probes."""
    if path == top:
        return False
    name = os.path.basename(path)
    if name in _PROBE_FOLDERS or Path(path) in already_read:
        return True
    if os.path.dirname(path) != top:
        return False
    is_environment = any(os.path.exists(os.path.join(path, mark)) for mark in ("pyvenv.cfg", "conda-meta"))
    return is_environment or (name.startswith(".") and name != ".libs")


def _inherited_folders(environment: str) -> list[str]:
    """A venv that was made with --system-site-packages also imports from the Python that it came from."""
    try:
        with open(os.path.join(environment, "pyvenv.cfg"), encoding="utf-8", errors="replace") as file:
            settings = dict(re.findall(r"(?m)^([\w-]+) *= *(.*?) *$", file.read(1 << 16)))
    except OSError:
        return []
    if settings.get("include-system-site-packages", "").lower() != "true" or "home" not in settings:
        return []
    version = ".".join(settings.get("version", settings.get("version_info", "*")).split(".")[:2])
    base = escape(os.path.dirname(settings["home"]))
    return [site for lib in ("lib", "local/lib") for site in glob(f"{base}/{lib}/python{version}/*-packages")]
