"""What a word on `audit`'s command line means, and which folders make up an environment."""

import os
import re
import sys

from packaging.requirements import InvalidRequirement, Requirement

_FILE_ENDING = re.compile(
    r"(?i)\.(so(\.\d+)*|[ao]|dll|pyd|whl|zip|tar|t?gz|bz2|xz|zst|conda|deb|txt|toml|lock|ya?ml|sif|fatbin|cubin|ptx)$"
)
_IMAGE_NAME = re.compile(
    r"(?:[a-z0-9][a-z0-9.-]*(?::\d+)?/)?[a-z0-9][a-z0-9._/-]*(?::\w[\w.-]*|(?::\w[\w.-]*)?@sha256:[0-9a-f]{64})"
)


def is_image_name(word: str) -> bool:
    """With a tag or a digest: a bare `nvidia/cuda` could as well be a folder that is not there."""
    return word.startswith("docker://") or bool(_IMAGE_NAME.fullmatch(word))


def is_requirement(word: str) -> bool:
    try:
        return not _FILE_ENDING.search(Requirement(word).name)
    except InvalidRequirement:
        return False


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


def inherited_folders(environment: str) -> list[str]:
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
