"""Which folders make up a Python environment."""

import os
import re
import sys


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


def with_import_folders(paths: list[str]) -> list[str]:
    return [*paths, *(folder for path in paths for folder in _inherited_folders(path))]


def _inherited_folders(environment: str) -> list[str]:
    """A venv that was made with --system-site-packages also imports from the Python that it came from."""
    from glob import escape, glob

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
