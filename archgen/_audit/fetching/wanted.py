"""What to fetch, as read from a command line, a requirements file or a lock file."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from archgen._audit.fetching.platforms import Platform
from archgen._base.errors import ArchgenError
from archgen._base.phrases import shortened
from archgen._base.text import read_text
from archgen._binary.archives.walk import Unread
from archgen._model.audit import Package
from archgen._model.code import Cause

_MAX_MIB = 16
_MOST_INCLUDES = 20
_OPTION = re.compile(r"(--[\w-]+|-\w)[ =]*(.*)")
_INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url", "--no-index", "--pre", "--trusted-host")
_IRRELEVANT = ("--no-binary", "--only-binary", "--prefer-binary", "--require-hashes", "--use-feature")


class Wanted(NamedTuple):
    lines: list[str]  # of a requirements file, each a wheel or a name that may resolve to one
    options: list[str]
    unfetched: list[tuple[Package, Unread]]
    is_complete: bool = False  # a lock file names the dependencies too


def no_wheel(name: str, why: str) -> tuple[Package, Unread]:
    remedy = (
        "check its name and version; if it comes only as source, build it under `archgen build` and audit"
        " the wheel, or accept it if it has no CUDA code"
    )
    return Package(name), Unread(f"was not audited: {why}", Cause.NO_WHEEL, remedy)


def add_requirement(wanted: Wanted, line: str, platform: Platform) -> None:
    """Anything but a wheel or a bare name would be built, which runs its code."""
    line = re.sub(r"\s+--(?:hash|config-settings|global-option)[= ].*", "", line)
    if re.search(r"\.whl(?:[#?]\S*|\[.*\])?\s*(?:;.*)?$", line):
        wanted.lines.append(line)
        return
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        if not re.match(r"[./~]|[\w+]+://|\S+/", line):
            hint = "write it as pip takes it: torch==2.14.1"
            raise ArchgenError(f"'{shortened(line)}' is not a requirement", hint=hint) from None
        requirement = None
    if requirement and requirement.marker and not requirement.marker.evaluate(platform.markers):
        return
    if requirement and not requirement.url and not requirement.name.endswith((".gz", ".zip", ".bz2", ".tgz")):
        wanted.lines.append(line.partition(";")[0].strip())
    else:
        name = (
            requirement.name if requirement else re.sub(r"//[^/@]*@", "//", line)
        )  # without any credentials
        wanted.unfetched.append(no_wheel(name, "it is source code, and building it would run its code"))


def add_requirements_file(wanted: Wanted, path: str, platform: Platform, depth: int = 0) -> None:
    if depth > _MOST_INCLUDES:
        raise ArchgenError(
            "requirements files include one another in a circle", place=path, hint="check its -r lines"
        )
    text = re.sub(r"(?m)(^|\s)#.*", "", read_text(path, _MAX_MIB))
    for match in re.finditer(r"(?:.*\\\n)*.+", text):
        line = match[0].replace("\\\n", " ").strip()
        option = _OPTION.fullmatch(line)
        name, value = (option[1], option[2].strip("\"' ")) if option else ("", line)
        beside = os.path.abspath(os.path.join(os.path.dirname(path), value))
        try:
            if name in ("-r", "--requirement"):
                add_requirements_file(wanted, beside, platform, depth + 1)
            elif name in ("-c", "--constraint", "-f", "--find-links"):
                wanted.options.append(f"{name} {Path(beside).as_uri() if os.path.exists(beside) else value}")
            elif name in _INDEX_OPTIONS:
                wanted.options.append(line)
            elif name in ("-e", "--editable"):
                add_requirement(wanted, value if "/" in value else f"./{value}", platform)
            elif name and name not in _IRRELEVANT:
                raise ArchgenError(
                    f"unknown option {name}", hint="remove it, or set it in pip's configuration"
                )
            elif line and not name:
                add_requirement(wanted, line, platform)
        except ArchgenError as error:
            error.place = error.place or f"{path}:{text.count(chr(10), 0, match.start()) + 1}"
            raise
