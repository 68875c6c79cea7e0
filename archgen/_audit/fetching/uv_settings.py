"""Find the settings of uv that bear on which file it installs. pip would ignore them."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from archgen._audit.fetching.toml_files import Table, read_toml

_KEYS = (
    "index",
    "default-index",
    "index-url",
    "extra-index-url",
    "no-index",
    "find-links",
    "index-strategy",
    "constraint",
    "constraint-dependencies",
    "override",
    "override-dependencies",
    "exclude",
    "exclude-dependencies",
    "exclude-newer",
    "exclude-newer-package",
    "dependency-metadata",
    "resolution",
    "prerelease",
    "no-binary",
    "no-binary-package",
    "only-binary",
    "no-build",
    "no-build-package",
    "torch-backend",
)


class UvSetting(NamedTuple):
    place: str  # a file, or the name of a variable
    value: Any


def uv_settings(folder: str, *, for_pip_interface: bool) -> dict[str, UvSetting]:
    """The settings that uv finds when it runs in `folder`, by their key in uv.toml.

    `uv pip` also reads the table `pip`, and `uv sync` does not.
    """
    settings = {}
    for key in _KEYS:
        variable = f"UV_{key.upper().replace('-', '_')}"
        if value := os.environ.get(variable):
            settings[key] = UvSetting(variable, value)
    for path, table in _configuration_files(Path(folder).absolute()):
        if for_pip_interface and isinstance(table.get("pip"), dict):
            table = table | table["pip"]
        for key in _KEYS:
            if table.get(key):
                settings.setdefault(key, UvSetting(str(path), table[key]))
    return settings


def is_true(value: object) -> bool:
    """Whether a value of uv.toml, or of one of uv's variables, means yes."""
    return str(value).lower() in ("1", "true", "yes", "on", "y", "t")


def uv_table(pyproject: Path) -> Table | None:
    """The table `tool.uv` of a pyproject.toml, or None if there is no such file or table."""
    tools = read_toml(str(pyproject)).get("tool") if os.path.isfile(pyproject) else None
    table = tools.get("uv") if isinstance(tools, dict) else None
    return table if isinstance(table, dict) else None


def _configuration_files(folder: Path) -> Iterator[tuple[Path, Table]]:
    """Yield the project's, the user's and the system's settings. Earlier ones take precedence."""
    if chosen_path := os.environ.get("UV_CONFIG_FILE"):
        yield Path(chosen_path), read_toml(chosen_path)
        return
    if is_true(os.environ.get("UV_NO_CONFIG")):
        return
    for parent in (folder, *folder.parents):
        if os.path.isfile(parent / "uv.toml"):
            yield parent / "uv.toml", read_toml(str(parent / "uv.toml"))
            break
        if (table := uv_table(parent / "pyproject.toml")) is not None:
            yield parent / "pyproject.toml", table
            break
    if os.name == "nt":
        roots = [os.environ.get("APPDATA", ""), os.environ.get("PROGRAMDATA", "")]
    else:
        users_root = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        roots = [users_root, *(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
    for root in roots:
        path = Path(root, "uv", "uv.toml")
        if os.path.isfile(path):
            yield path, read_toml(str(path))
