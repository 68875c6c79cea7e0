"""The Python interface. docs/python.md says which attributes are promised."""

import os
import warnings
from collections.abc import Iterable

from archgen import _check
from archgen._base.errors import ArchgenError
from archgen._fleet import file as fleet_file
from archgen._model.audit import Audit
from archgen._model.code import Outcome
from archgen._model.findings import LENIENT, STRICT
from archgen._model.fleet import Fleet, Gpu, adjusted
from archgen._model.plan import BuildPlan
from archgen._model.report import GpuReport, Problem, Report
from archgen._model.versions import Capability
from archgen._plan import planner
from archgen._plan.dialects import spell
from archgen._plan.nvcc import choose_toolkit

__all__ = ["ArchgenError", "Capability", "Fleet", "Gpu", "GpuReport", "Outcome", "Problem", "Report"]

_Path = str | os.PathLike[str]


class Plan:
    """The targets for a fleet, in each build system's spelling. `archgen.plan` makes it."""

    __slots__ = ("_plan",)

    def __init__(self, _plan: BuildPlan) -> None:
        self._plan = _plan

    @property
    def cuda(self) -> str:
        return str(self._plan.toolkit.release)

    @property
    def targets(self) -> list[str]:
        return self._plan.targets

    @property
    def warnings(self) -> list[str]:
        return list(self._plan.warnings)

    @property
    def nvcc_flags(self) -> list[str]:
        return self._plan.nvcc_flags

    @property
    def cmake_architectures(self) -> str:
        return self._spelled("cmake")

    @property
    def torch_arch_list(self) -> str:
        return self._spelled("torch")

    def _spelled(self, dialect: str) -> str:
        spelling = spell(self._plan, dialect)
        for warning in spelling.warnings:
            warnings.warn(warning, stacklevel=3)
        return spelling.text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and self._plan == other._plan

    def __hash__(self) -> int:
        return hash(self._plan)

    def __repr__(self) -> str:
        return f"<Plan for CUDA {self.cuda}: {' '.join(self.targets)}>"


def load_fleet(path: _Path) -> Fleet:
    """Read a fleet file."""
    return fleet_file.load_fleet(os.fspath(path))


def local_fleet() -> Fleet:
    """The GPUs of this machine."""
    from archgen._fleet.scan.merge import scan_local

    return scan_local()


def plan(
    fleet: Fleet,
    *,
    cuda: str | None = None,
    nvcc: _Path | None = None,
    only: str | None = None,
    cover: str | None = None,
    features: str | None = None,
    ptx: str | None = None,
    jit: str | None = None,
    baseline: str | None = None,
) -> Plan:
    """Choose the targets for a fleet. Policy keywords override the fleet's own policy."""
    settings = {"cover": cover, "features": features, "ptx": ptx, "jit": jit, "baseline": baseline}
    toolkit = choose_toolkit(None if nvcc is None else os.fspath(nvcc), None if cuda is None else str(cuda))
    return Plan(planner.plan(_adjusted(fleet, only, settings), toolkit))


def check(
    paths: _Path | Iterable[_Path],
    fleet: Fleet,
    *,
    only: str | None = None,
    jit: str | None = None,
    lenient: bool = False,
    ignore: str | Iterable[str] = (),
) -> Report:
    """Judge every unit of device code in these files, folders or wheels for every GPU of the fleet."""
    globs = [ignore] if isinstance(ignore, str) else list(ignore)
    leniency = LENIENT if lenient else STRICT
    return _check.check(
        _texts(paths), _adjusted(fleet, only, {"jit": jit}), leniency=leniency, ignore=globs
    ).report


def audit(
    targets: _Path | Iterable[_Path],
    fleet: Fleet,
    *,
    requirements: _Path | Iterable[_Path] = (),
    only: str | None = None,
    jit: str | None = None,
    accept: _Path | None = None,
) -> Audit:
    """Judge installed software, package by package. With nothing named, audit the active environment."""
    from archgen._audit import run
    from archgen._audit.gather import Request
    from archgen._binary.units.workers import Workers
    from archgen._check.accepted import Accepted, load_accepted

    accepted = Accepted() if accept is None else load_accepted(os.fspath(accept))
    request = Request(_texts(targets), _texts(requirements))
    return run.audit(request, _adjusted(fleet, only, {"jit": jit}), accepted, Workers())


def _texts(paths: _Path | Iterable[_Path]) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def _adjusted(fleet: Fleet, only: str | None, settings: dict[str, str | None]) -> Fleet:
    if not isinstance(fleet, Fleet):
        raise ArchgenError(f"{fleet!r} is not a Fleet", hint="make one with archgen.load_fleet(path)")
    return adjusted(fleet, only, settings)
