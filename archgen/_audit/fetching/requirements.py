"""Collect the requirements to fetch, from the command line and from requirements files."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from archgen._audit.fetching.platforms import Platform
from archgen._base.errors import ArchgenError
from archgen._base.phrases import shortened
from archgen._base.text import read_text
from archgen._model.code import Cause
from archgen._model.facts import Package, Unread
from archgen._model.steps import Advice

_MAX_MIB = 16
_MAX_INCLUDE_DEPTH = 20
_OPTION = re.compile(r"(--[\w-]+|-\w)[ =]*(.*)")
_INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url", "--no-index", "--pre", "--trusted-host")
_IGNORED_OPTIONS = ("--no-binary", "--only-binary", "--prefer-binary", "--require-hashes", "--use-feature")
# Options that pip allows after a requirement, on the same line.
_TRAILING_OPTIONS = re.compile(r"\s+--(?:hash|config-settings|global-option)[= ].*")
# A wheel's path or URL, which may be followed by a fragment or query, or by extras, and by a marker.
_WHEEL = re.compile(r"\.whl(?:[#?]\S*|\[.*\])?\s*(?:;.*)?$")
_PATH_OR_URL = re.compile(r"[./~]|[\w+]+://|\S+/")
_SDIST_SUFFIXES = (".gz", ".zip", ".bz2", ".tgz")
_COMMENT = re.compile(r"(?m)(^|\s)#.*")
# A line, joined to the next wherever it ends in a backslash.
_LOGICAL_LINE = re.compile(r"(?:.*\\\n)*.+")


@dataclass
class RequirementSet:
    """Requirements that are resolved together, and the packages that were set aside for want of a wheel."""

    # `lines` and `options` are lines of a requirements file.
    lines: list[str] = field(default_factory=list)  # each is a wheel, or a name that may resolve to one
    options: list[str] = field(default_factory=list)
    unfetched: list[tuple[Package, Unread]] = field(default_factory=list)
    follow_dependencies: bool = True  # false for a lock file, which already names the dependencies

    def set_aside(self, name: str, why: str) -> None:
        """Record that a package has no wheel to audit."""
        remedy = (Advice.AUDIT_A_BUILT_WHEEL,)
        self.unfetched.append((Package(name), Unread(f"was not audited: {why}", Cause.NO_WHEEL, remedy)))


def add_requirement(requirements: RequirementSet, line: str, platform: Platform) -> None:
    """Add a wheel or a package's name. Set anything else aside, because building it would run its code."""
    line = _TRAILING_OPTIONS.sub("", line)
    if _WHEEL.search(line):
        requirements.lines.append(line)
        return
    is_source = "it is source code, and building it would run its code"
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        if not _PATH_OR_URL.match(line):
            hint = "write it as pip takes it: torch==2.14.1"
            raise ArchgenError(f"'{shortened(line)}' is not a requirement", hint=hint) from None
        without_credentials = re.sub(r"//[^/@]*@", "//", line)
        requirements.set_aside(without_credentials, is_source)
        return
    if requirement.marker and not requirement.marker.evaluate(platform.markers):
        return
    if requirement.url or requirement.name.endswith(_SDIST_SUFFIXES):
        requirements.set_aside(requirement.name, is_source)
    else:
        without_marker = line.partition(";")[0].strip()
        requirements.lines.append(without_marker)


def add_requirements_file(
    requirements: RequirementSet, path: str, platform: Platform, depth: int = 0
) -> None:
    """Add the requirements and options of a file in pip's format, and of the files that it includes."""
    if depth > _MAX_INCLUDE_DEPTH:
        raise ArchgenError(
            "requirements files include one another in a circle", place=path, hint="check its -r lines"
        )
    text = _COMMENT.sub("", read_text(path, _MAX_MIB))
    for match in _LOGICAL_LINE.finditer(text):
        line = match[0].replace("\\\n", " ").strip()
        try:
            _add_line(requirements, line, os.path.dirname(path), platform, depth)
        except ArchgenError as error:
            line_number = text.count("\n", 0, match.start()) + 1
            error.place = error.place or f"{path}:{line_number}"
            raise


def _add_line(requirements: RequirementSet, line: str, folder: str, platform: Platform, depth: int) -> None:
    """Add one line of a requirements file. Paths in its options are relative to `folder`."""
    if not line:
        return
    match = _OPTION.fullmatch(line)
    if match is None:
        add_requirement(requirements, line, platform)
        return
    option = match[1]
    value = match[2].strip("\"' ")
    path = os.path.abspath(os.path.join(folder, value))
    if option in ("-r", "--requirement"):
        add_requirements_file(requirements, path, platform, depth + 1)
    elif option in ("-c", "--constraint", "-f", "--find-links"):
        address = Path(path).as_uri() if os.path.exists(path) else value
        requirements.options.append(f"{option} {address}")
    elif option in _INDEX_OPTIONS:
        requirements.options.append(line)
    elif option in ("-e", "--editable"):
        add_requirement(requirements, value if "/" in value else f"./{value}", platform)
    elif option not in _IGNORED_OPTIONS:
        raise ArchgenError(f"unknown option {option}", hint="remove it, or set it in pip's configuration")
