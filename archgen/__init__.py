"""Plan CUDA architectures for a fleet of GPUs, and check that a build loads on all of them without JIT."""

from typing import TYPE_CHECKING

__all__ = [
    "ArchgenError",
    "Audit",
    "Capability",
    "Fleet",
    "Gpu",
    "GpuAudit",
    "GpuReport",
    "Outcome",
    "PackageReport",
    "Plan",
    "Problem",
    "Report",
    "audit",
    "check",
    "fleet",
    "load_fleet",
    "local_fleet",
    "plan",
]

if TYPE_CHECKING:
    from archgen._api import Plan, audit, check, fleet, load_fleet, local_fleet, plan
    from archgen._base.errors import ArchgenError
    from archgen._model.code import Outcome
    from archgen._model.fleet import Fleet, Gpu
    from archgen._model.reports import Audit, GpuAudit, GpuReport, PackageReport, Problem, Report
    from archgen._model.versions import Capability
else:

    def __getattr__(name):
        # On first use: the command line imports this package too, and needs little of it.
        if name not in __all__:
            raise AttributeError(f"module 'archgen' has no attribute '{name}'")
        from archgen import _api

        return getattr(_api, name)

    def __dir__():
        return __all__
