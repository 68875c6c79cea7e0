"""The stack as a whole: what no single file's device code shows."""

from collections.abc import Iterator

from archgen._base.phrases import listed
from archgen._catalog.toolkits import nearest_toolkit, releases
from archgen._check.installed_libraries import InstalledLibraries
from archgen._check.packages import PackageVerdict
from archgen._model.code import NATIVE, Cause, Image, Kind, Outcome, Target
from archgen._model.facts import RuntimeCompiler
from archgen._model.findings import Finding
from archgen._model.fleet import Gpu
from archgen._model.steps import InstallRelease
from archgen._model.versions import Release
from archgen._rule import identities, load


def missing_libraries(package: PackageVerdict, libraries: InstalledLibraries) -> Iterator[Finding]:
    for verdict in package.verdicts:
        if verdict.unused:
            continue
        for step in libraries.missing_for(verdict.file):
            installed = listed(step.installed_majors)
            reason = f"needs version {step.major} of {step.product}, and only {installed} is installed"
            yield Finding(
                Cause.MISSING_LIBRARY, Outcome.FAILS, verdict.file, package.gpu, reason, remedy=(step,)
            )


def unfit_compiler(package: PackageVerdict) -> Finding | None:
    """Of several compilers in one package, as Triton has, one that serves the GPU is enough."""
    gpu = package.gpu
    files = {verdict.file.compiler: verdict.file for verdict in package.verdicts if verdict.file.compiler}
    if not files or any(_serves(compiler.release, gpu) for compiler in files):
        return None
    newest = max(files, key=lambda compiler: compiler.release)
    reason = f"compiles at run time with {newest.name} {newest.release}, {_why_unfit(newest, gpu)}"
    finding = Finding(Cause.COMPILER_LACKS_GPU, Outcome.FAILS, files[newest], gpu, reason)
    if fitting := [release for release in releases() if _serves(release, gpu)]:
        step = InstallRelease(gpu.capability, oldest_toolkit=fitting[0], newest_toolkit=fitting[-1])
        return finding._replace(remedy=(step,))
    return finding


def _why_unfit(compiler: RuntimeCompiler, gpu: Gpu) -> str:
    if _own_target(compiler.release, gpu):
        return f"whose cubins driver {gpu.driver} cannot load"
    highest = max(cubin.capability for cubin in nearest_toolkit(compiler.release).cubins)
    if gpu.capability > highest:
        return f"which stops at {highest}"
    return f"which has no target for {gpu.capability}"


def _own_target(release: Release, gpu: Gpu) -> Target | None:
    targets = [Target(Kind.CUBIN, capability) for capability in identities(gpu)]
    return next((target for target in targets if target in nearest_toolkit(release).cubins), None)


def _serves(release: Release, gpu: Gpu) -> bool:
    """Programs ask their compiler for the GPU's own target, and not for a compatible one."""
    target = _own_target(release, gpu)
    return target is not None and load([Image(target, release)], gpu).outcome in NATIVE
