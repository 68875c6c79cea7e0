"""What decides a start besides device code: the host's CPU, and the CUDA runtime that a file links."""

from collections.abc import Iterable

from archgen._catalog.drivers import cubin_floor
from archgen._catalog.libraries import nvidia_library_named, version_in
from archgen._model.code import Cause
from archgen._model.fleet import Gpu
from archgen._model.versions import Release
from archgen._rule.images import Demand


def runs_on(cpu: str | None, gpu: Gpu) -> bool:
    """Whether a file built for `cpu` runs on this GPU's hosts.

    An unknown CPU on either side matches any: a bare fat binary has no CPU, and a row need not state one.
    """
    return cpu is None or gpu.cpu in (None, cpu)


def runtime_demands(libraries: Iterable[str]) -> dict[str, Demand]:
    """For each CUDA runtime among these libraries, the driver without which it refuses to start."""
    demands = {}
    for name in libraries:
        library = nvidia_library_named(name)
        version = version_in(name)
        if library and library.use == "runtime" and version:
            # Since CUDA 11, only the major version counts.
            release = Release(*version) if version[0] <= 10 else Release(version[0], 0)
            demands[name] = Demand(
                what=f"CUDA {release.major}'s runtime",
                floor=cubin_floor(release),
                cause=Cause.RUNTIME_TOO_NEW,
            )
    return demands
