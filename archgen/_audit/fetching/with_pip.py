"""Resolve and download with pip."""

import json
import os
import re
import sys
from collections.abc import Sequence
from importlib import metadata
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import Version

from archgen._audit.fetching import pip_runner
from archgen._audit.fetching.platforms import Platform
from archgen._audit.fetching.requirements import RequirementSet
from archgen._audit.fetching.resolution import IS_SOURCE, NOT_PINNED, RemoteFile, ResolvedPackage
from archgen._audit.fetching.store import keep, store_folder
from archgen._audit.fetching.tools import Tell, ToolRun, new_folder, run_tool, write_lines

OLDEST_PIP = Version("22.2")  # the first with --report
_PROGRESS = re.compile(r"\s*((?:Downloading|Using cached) (?!\S+\.metadata).*)")


def has_pip() -> bool:
    try:
        return Version(metadata.version("pip")) >= OLDEST_PIP
    except metadata.PackageNotFoundError:
        return False


def resolve_with_pip(requirements: RequirementSet, tell: Tell) -> list[ResolvedPackage] | ToolRun:
    """What pip would install, or its run if it failed."""
    folder = new_folder()
    report_path = os.path.join(folder, "report.json")
    arguments = ["install", "--dry-run", "--ignore-installed", "--report", report_path]
    arguments += ["-r", _requirements_file(folder, "requirements.txt", requirements.text_lines())]
    arguments += ["-c", _requirements_file(folder, "constraints.txt", requirements.constraints)]
    if not requirements.follow_dependencies:
        arguments.append("--no-deps")
    run = _run_pip(arguments, requirements.platform, folder, tell)
    if run.exit_code:
        return run
    with open(report_path, encoding="utf-8") as report:
        packages = [_reported_package(item, requirements) for item in json.load(report)["install"]]
    for package in packages:
        # Where an index does not serve metadata by itself, pip has had to download the wheel already.
        if package.wheel and os.path.isfile(download := os.path.join(folder, package.wheel.name)):
            keep(download, package.wheel)
    return packages


def _reported_package(item: dict[str, Any], requirements: RequirementSet) -> ResolvedPackage:
    name = canonicalize_name(item["metadata"]["name"])
    version = item["metadata"]["version"]
    archive = item["download_info"].get("archive_info", {})
    algorithm, _, digest = archive.get("hash", "").partition("=")  # the only form before pip 23.1
    hashes = archive.get("hashes") or {algorithm: digest}
    file = RemoteFile(url=item["download_info"]["url"], sha256=hashes.get("sha256", "").lower())
    if not file.name.endswith(".whl"):
        # pip_runner makes up the version 0 where the file name has none.
        return ResolvedPackage(name, "" if version == "0" else version, why_no_wheel=IS_SOURCE)
    pinned_hashes = requirements.pinned_hashes.get(name)
    if pinned_hashes and file.sha256 and file.sha256 not in pinned_hashes:
        return ResolvedPackage(name, version, why_no_wheel=NOT_PINNED)
    return ResolvedPackage(name, version, wheel=file)


def download_with_pip(lines: Sequence[str], platform: Platform, folder: str, tell: Tell) -> ToolRun:
    """Download into `folder` the wheels that these lines of a requirements file give by URL."""
    arguments = ["download", "--no-deps", "--dest", folder]
    arguments += ["-r", _requirements_file(folder, "requirements.txt", lines)]
    # The choice has been made, so the settings that take part in it must not undo it.
    return _run_pip(arguments, platform, folder, tell, PIP_CONSTRAINT=os.devnull, PIP_REQUIRE_HASHES="0")


def _requirements_file(folder: str, name: str, lines: Sequence[str]) -> str:
    return write_lines(folder, name, ["# coding: utf-8", *lines])


def _run_pip(arguments: list[str], platform: Platform, folder: str, tell: Tell, **variables: str) -> ToolRun:
    def tell_of_downloads(line: str) -> None:
        if progress := _PROGRESS.match(line):
            without_folders = re.sub(r"\S+/", "", progress[1])
            tell(f"  {without_folders}")

    settings = {"markers": platform.markers, "store": store_folder(), "folder": folder}
    command = [sys.executable, "-u", pip_runner.__file__, json.dumps(settings), *arguments]
    command += ["--progress-bar=off", "--disable-pip-version-check", "--no-input", "--no-color"]
    command += ["--implementation=cp", f"--python-version={platform.python.full}"]
    command += [f"--platform={tag}" for tag in platform.tags]
    variables |= {"PIP_QUIET": "0", "PIP_REQUIRE_VIRTUALENV": "0", "PIP_USER": "0"}
    return run_tool("pip", command, variables=variables, on_line=tell_of_downloads)
