"""The nvcc half of `archgen.setuptools`: plan, compile what is out of date, and check."""

import copy
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from setuptools import Extension

from archgen._base.errors import ArchgenError, RefusedError
from archgen._check import check
from archgen._fleet.file import load_fleet
from archgen._fleet.sources import VARIABLE
from archgen._model.fleet import adjusted
from archgen._plan import planner
from archgen._plan.nvcc import ask_nvcc, find_nvcc, library_folders
from archgen._render.check_text import check_text
from archgen._steering.build_cpu import for_build_cpu

_RELOCATABLE = re.compile(r"(?:^| )(?:(?:-rdc|--relocatable-device-code)[= ]true|-dc|--device-c)\b")
_RUNTIME_LIBRARIES = ("cudart_static", "stdc++", "rt", "pthread", "dl")


class CudaSettings(NamedTuple):
    fleet: str
    only: str | None
    policy: dict[str, str | None]
    nvcc_args: list[str]


class CudaBuild:
    def __init__(
        self, settings: CudaSettings, project_folder: str, platform: str, log: Callable[[str], None]
    ) -> None:
        """`platform` is the one being built for, such as `linux-x86_64`."""
        fleet = load_fleet(_fleet_path(settings.fleet, project_folder))
        fleet = adjusted(fleet, settings.only, settings.policy)
        self._judged = for_build_cpu(fleet, platform.rpartition("-")[2])
        nvcc = find_nvcc()
        if nvcc is None:
            raise ArchgenError("nvcc was not found", hint="put it on PATH, or set CUDACXX or CUDA_HOME")
        self._plan = planner.plan(fleet, ask_nvcc(nvcc))
        self._nvcc, self._arguments, self._log = nvcc, settings.nvcc_args, log
        targets = " ".join(self._plan.targets)
        log(f"archgen: {targets}, from {fleet.source}")
        for warning in dict.fromkeys((*self._plan.warnings, *self._judged.warnings)):
            log(f"archgen: warning: {warning}")

    def compile(
        self, extension: Extension, folder: str, options: Sequence[str], force: bool
    ) -> tuple[Extension, bool]:
        """The extension with objects in place of its `.cu` sources, and whether it must be linked again."""
        nvcc = [self._nvcc, *self._plan.nvcc_flags, "-Xcompiler=-fPIC"]
        common = [*nvcc, "-Xcompiler=-O2", *options, *self._arguments]
        sources = [os.fspath(source) for source in extension.sources]
        listing = Path(folder, "sources")  # or a source that was taken out would stay in the library
        objects, changed = [], not listing.is_file() or listing.read_text() != ascii(sources)
        for index, source in enumerate(sources):
            if source.endswith(".cu"):
                objects.append(os.path.join(folder, f"{index}-{Path(source).stem}.o"))
                command = [*common, "-MD", "-MF", f"{objects[-1]}.d", "-c", source, "-o", objects[-1]]
                changed |= self._make(objects[-1], command, force)
        libraries = list(_RUNTIME_LIBRARIES)
        if _RELOCATABLE.search(" ".join(self._arguments)):
            linked = os.path.join(folder, "device-link.o")
            link_arguments = [each for each in self._arguments if each not in ("-dc", "--device-c")]
            changed |= self._make(linked, [*nvcc, *link_arguments, "-dlink", *objects, "-o", linked], changed)
            objects.append(linked)
            libraries.insert(0, "cudadevrt")
        listing.parent.mkdir(parents=True, exist_ok=True)
        listing.write_text(ascii(sources))

        folders = library_folders(self._nvcc)
        host = copy.copy(extension)
        host.sources = [source for source in sources if not source.endswith(".cu")]
        host.extra_objects = [*objects, *extension.extra_objects]
        host.depends = [*extension.depends, *objects]
        host.libraries = [*extension.libraries, *libraries]
        host.library_dirs = [*extension.library_dirs, *folders]
        headers = (Path(each).with_name("include") for each in folders)
        host.include_dirs = [*extension.include_dirs, *(str(each) for each in headers if each.is_dir())]
        return host, changed

    def verify(self, library: str) -> None:
        result = check([library], self._judged)
        if not result.report.ok:
            raise RefusedError(f"{library} does not pass for the fleet\n{check_text(result)}")
        self._log(check_text(result))

    def _make(self, target: str, command: list[str], force: bool) -> bool:
        """Run a command unless it has made this target before, from the files as they are now."""
        stamp, recipe = Path(f"{target}.command"), f"CUDA {self._plan.toolkit.release}: {shlex.join(command)}"
        if not force and stamp.is_file() and stamp.read_bytes() == os.fsencode(recipe) and _is_fresh(target):
            return False
        stamp.parent.mkdir(parents=True, exist_ok=True)
        stamp.unlink(missing_ok=True)
        self._log(shlex.join(command))
        if code := subprocess.run(command).returncode:
            raise ArchgenError(f"nvcc exited with {code}", place=target, hint="see its output above")
        stamp.write_bytes(os.fsencode(recipe))
        return True


def _is_fresh(target: str) -> bool:
    rule = Path(f"{target}.d")
    inputs = re.split(r":\s", os.fsdecode(rule.read_bytes()), maxsplit=1)[-1] if rule.is_file() else ""
    paths = (word.replace("\\ ", " ") for word in re.findall(r"(?:\\ |[^\s\\])+", inputs))
    try:
        built = os.stat(target).st_mtime_ns
        return all(os.stat(path).st_mtime_ns <= built for path in paths)
    except OSError:
        return False


def _fleet_path(named: str, project_folder: str) -> str:
    given = os.environ.get(VARIABLE)
    if not given:
        return os.path.join(project_folder, named)
    # pip runs setup.py in the project's folder, and only PWD remembers where the user was.
    as_typed = os.path.join(os.environ.get("PWD", ""), given)
    return as_typed if os.path.exists(as_typed) else os.path.abspath(given)
