"""Read uv.lock, to find what `uv sync` would install. Neither uv nor the project's source is needed."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from archgen._audit.fetching.platforms import Platform
from archgen._audit.fetching.resolution import Offer, RemoteFile
from archgen._audit.fetching.toml_files import Table
from archgen._audit.fetching.uv_settings import is_true, uv_settings, uv_table
from archgen._base.errors import ArchgenError

# Where extras or groups conflict, markers ask which are chosen: `extra == 'extra-4-site-cu128'`.
_CHOICE_IN_MARKER = re.compile(r"extra (==|!=) '([^']*)'")
_ALWAYS = "os_name != 'never'"
_NEVER = "os_name == 'never'"


class UvLock:
    def __init__(self, lock: Table, folder: str) -> None:
        self._lock = lock
        self._folder = folder
        self._manifest: Table = lock.get("manifest", {})
        self._packages_by_name: dict[str, list[Table]] = {}
        for package in lock.get("package", ()):
            self._packages_by_name.setdefault(package["name"], []).append(package)

        projects = [package for package in lock.get("package", ()) if _project_path(package)]
        top_projects = [package for package in projects if _project_path(package) == "."]
        member_names = self._manifest.get("members", ())
        members = [package for package in projects if package["name"] in member_names]
        # `uv sync` installs the top project, or every member if the workspace has no project at its top.
        self._roots = top_projects or members
        self.member_names = {package["name"] for package in (*top_projects, *members)}

        self.extras: set[str] = set()
        self.groups: set[str] = set(self._manifest.get("dependency-groups", ()))
        for root in self._roots:
            metadata = root.get("metadata", {})
            self.extras.update(root.get("optional-dependencies", ()), metadata.get("provides-extras", ()))
            self.groups.update(root.get("dev-dependencies", ()), metadata.get("requires-dev", ()))

    def default_groups(self) -> set[str]:
        """The lock file does not record them. They are in pyproject.toml."""
        settings = uv_table(Path(self._folder, "pyproject.toml")) or {}
        names = settings.get("default-groups", ["dev"])
        return self.groups if names == "all" else self.groups & {canonicalize_name(name) for name in names}

    def installed(self, platform: Platform, extras: Collection[str], groups: Collection[str]) -> list[Table]:
        """The packages that are installed with exactly these extras and groups, the project's own too."""
        dependencies = list(self._manifest.get("requirements", ()))  # a script's lock file has no project
        choices = set()
        for group in groups:
            dependencies += self._manifest.get("dependency-groups", {}).get(group, ())
        for root in self._roots:
            dependencies.append({"name": root["name"], "source": root["source"], "extra": list(extras)})
            choices.add(_choice(root["name"]))
            choices.update(_choice(root["name"], "extra", extra) for extra in extras)
            for group in groups:
                dependencies += root.get("dev-dependencies", {}).get(group, ())
                choices.add(_choice(root["name"], "group", group))

        # A dependency may choose an extra too, which changes markers that have been evaluated already.
        while True:
            reached = list(self._walk(dependencies, platform, choices))
            implied = {_choice(package["name"], "extra", extra) for package, extra in reached if extra}
            if implied <= choices:
                break
            choices |= implied
        self._refuse_conflicts(choices)
        return [package for package, extra in reached if not extra]

    def _walk(
        self, dependencies: Iterable[Table], platform: Platform, choices: set[str]
    ) -> Iterator[tuple[Table, str]]:
        """Yield each package that is reached, with "" and with each extra that is asked of it.

        uv puts markers on the dependencies and not on the packages, so the graph has to be walked.
        """
        pending = list(dependencies)
        visited = set()
        while pending:
            dependency = pending.pop()
            if "marker" in dependency and not _holds(dependency["marker"], platform, choices):
                continue
            for package in self._packages_meant_by(dependency, platform, choices):
                for extra in ("", *dependency.get("extra", ()), *dependency.get("extras", ())):
                    if (id(package), extra) in visited:
                        continue
                    visited.add((id(package), extra))
                    if extra:
                        pending += package.get("optional-dependencies", {}).get(extra, ())
                    else:
                        pending += package.get("dependencies", ())
                    yield package, extra

    def _packages_meant_by(self, dependency: Table, platform: Platform, choices: set[str]) -> list[Table]:
        packages = self._packages_by_name[dependency["name"]]
        for key in ("version", "source"):
            if key in dependency:
                packages = [package for package in packages if package.get(key) == dependency[key]]
        if len(packages) <= 1:
            return packages
        # The manifest's requirements name no version, so each version's own markers decide.
        meant = []
        for package in packages:
            markers = package.get("resolution-markers", [_ALWAYS])
            if any(_holds(marker, platform, choices) for marker in markers):
                meant.append(package)
        return meant

    def _refuse_conflicts(self, choices: set[str]) -> None:
        for conflict in self._lock.get("conflicts", ()):
            chosen = []
            for item in conflict:
                for kind in ("extra", "group"):
                    if kind in item and _choice(item["package"], kind, item[kind]) in choices:
                        chosen.append(f"the {kind} {item[kind]}")
            if len(chosen) > 1:
                fact = f"{' and '.join(chosen)} cannot be installed together"
                raise ArchgenError(fact, hint="audit each by itself")

    def offers(self, packages: Iterable[Table]) -> Iterator[Offer]:
        """The files of these packages, without the wheels that uv is set not to use."""
        settings = uv_settings(self._folder, for_pip_interface=False)
        builds_all = "no-binary" in settings and is_true(settings["no-binary"].value)
        names = settings["no-binary-package"].value if "no-binary-package" in settings else []
        built_names = set(map(canonicalize_name, names.split() if isinstance(names, str) else names))
        for package in packages:
            files = [self._file(wheel, package["source"]) for wheel in package.get("wheels", ())]
            if builds_all or package["name"] in built_names:
                files = []
            has_source = "sdist" in package or not files
            yield Offer(package["name"], package.get("version", ""), files=files, has_source=has_source)

    def _file(self, wheel: Table, source: Table) -> RemoteFile:
        # A wheel without a URL is in a local registry, or is itself the package's source.
        path = os.path.join(
            self._folder, source.get("registry", ""), wheel.get("path") or source.get("path", "")
        )
        url = wheel.get("url") or Path(path).absolute().as_uri()
        algorithm, _, digest = wheel.get("hash", "").partition(":")
        return RemoteFile(url=url.partition("#")[0], sha256=digest.lower() if algorithm == "sha256" else "")


def _project_path(package: Table) -> str:
    """The folder of a package that is used in place, or "" for any other package."""
    source = package["source"]
    return str(source.get("editable") or source.get("virtual") or "")


def _choice(package: str, kind: str = "project", name: str = "") -> str:
    """How markers spell that a project, or one of its extras or groups, is installed."""
    return f"{kind}-{len(package)}-{package}-{name}".removesuffix("-")


def _holds(marker: str, platform: Platform, choices: set[str]) -> bool:
    def answered(question: re.Match[str]) -> str:
        is_chosen = question[2] in choices
        return _ALWAYS if is_chosen == (question[1] == "==") else _NEVER

    return Marker(_CHOICE_IN_MARKER.sub(answered, marker)).evaluate(platform.markers)
