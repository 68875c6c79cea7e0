"""A cause in words, with a remedy that someone who only installs the package can use."""

from archgen._audit.installed import Installed
from archgen._base.files import cache_folder
from archgen._base.phrases import counted, listed, shortened
from archgen._catalog.drivers import Floor, cubin_floor, paired_floor
from archgen._catalog.libraries import base_name
from archgen._check.remedies import newer_drivers, serving_releases
from archgen._model.code import OLD_DRIVER, Cause, Outcome
from archgen._model.findings import Finding
from archgen._model.fleet import Gpu
from archgen._model.location import Location
from archgen._model.versions import Release


def reason_and_remedy(
    installed: Installed, code: Cause, findings: list[Finding], whole: bool
) -> tuple[str, str]:
    """The reason follows the package's name, as a sentence."""
    first, gpu = max(findings, key=lambda each: (len(each.units), len(each.targets))), installed.gpu
    needs = max((each.needs for each in findings if each.needs), default=None)
    if code is Cause.CUDA_TOO_NEW and needs:
        return f"is a CUDA {needs.major} build, which the driver is too old for", _for_an_old_driver(
            gpu, needs
        )
    if code in (Cause.DAMAGED, Cause.NOT_READ):
        return f"could not be read: {first.location}: {first.reason}", first.remedy.partition(
            "; or pass over"
        )[0]
    if not first.units:
        return first.reason, first.remedy
    where = _where(installed, findings, whole)
    steps = _repair(findings) or _other_build(installed, first)
    drivers = _driver_steps(gpu, paired_floor(needs)) if needs and code in OLD_DRIVER else []
    if code is Cause.NEEDS_JIT:
        reason = f"has no cubin for the GPU{where}, so its PTX is compiled at start-up"
    elif code is Cause.PTX_TOO_NEW:
        reason = f"has only PTX for the GPU{where}, from CUDA {needs}, which the driver is too old for"
        steps += (f"{step}, and it is compiled at start-up instead" for step in drivers[:1])
    elif code in (Cause.NO_IMAGE, Cause.LTO_ONLY):
        # Without their lists, NVIDIA's packages share one paragraph.
        has = f"; it has {' '.join(first.targets)}" * (not installed.is_nvidia_s)
        reason = f"has no code for the GPU{where}{has}"
    else:
        reason = (
            f"{'cannot' if first.outcome is Outcome.FAILS else 'may not'} be loaded{where}: {first.reason}"
        )
        steps = drivers or [first.remedy]
    return reason, _either(steps, gpu)


def _for_an_old_driver(gpu: Gpu, needs: Release) -> str:
    floor = cubin_floor(Release(needs.major, 0) if needs.major > 10 else needs)
    older = [release.major for release in serving_releases(gpu) if release.major < needs.major]
    return _either(
        [*_driver_steps(gpu, floor), *(f"install a CUDA {each} build" for each in older[-1:])], gpu
    )


def _repair(findings: list[Finding]) -> list[str]:
    file, *inner = findings[0].location.parts
    is_packed = inner and (inner[1:] or not file.endswith(".whl"))
    is_fetched = file.startswith(cache_folder("wheels"))
    step = "`archgen repair` cures this" + ", run where the package is installed" * bool(
        is_packed or is_fetched
    )
    return [step] * all(each.repairable for each in findings)


def _where(installed: Installed, findings: list[Finding], whole: bool) -> str:
    by_file: dict[Location, list[Finding]] = {}
    for each in findings:
        by_file.setdefault(each.location, []).append(each)

    def part(location: Location, some: list[Finding]) -> str:
        if installed.is_all_of(location, some):
            return base_name(location.path)
        units = [unit for each in some for unit in each.units]
        names = (
            unit.kernels[0] if unit.kernels and not unit.name.endswith(".cu") else unit.identity
            for unit in units
        )
        examples = listed(map(shortened, names), 2 if len(by_file) == 1 else 1)
        return f"{counted(len(units), 'unit')} of {base_name(location.path)} ({examples})"

    return "" if whole else f" in {listed((part(*each) for each in by_file.items()), 3)}"


def _other_build(installed: Installed, finding: Finding) -> list[str]:
    gpu, package = installed.gpu, installed.owner.package
    serving = serving_releases(gpu)
    if not serving:
        return []
    if finding.toolkit and finding.toolkit < serving[0]:
        return [f"it needs a release built with CUDA {serving[0]} or later"]
    if finding.toolkit and finding.toolkit.major > serving[-1].major:
        return [f"it needs a release built with CUDA {serving[-1]} or earlier"]
    is_nvidia_s = any(file.judgement.vendor for file in installed.files if file.location == finding.location)
    steps = [f"install a release that {'supports' if is_nvidia_s else 'is built for'} {gpu.capability}"]
    if installed.owner.kind == "pip" and not is_nvidia_s:
        widen = " --widen" * _is_below(gpu, finding)
        steps.append(f"build {package.name} from source under `archgen build{widen}`")
    return steps


def _is_below(gpu: Gpu, finding: Finding) -> bool:
    numbers = (int(target.partition("_")[2].rstrip("af")) for target in finding.targets)
    return all(10 * gpu.capability.major + gpu.capability.minor < number for number in numbers)


def _driver_steps(gpu: Gpu, floor: Floor) -> list[str]:
    return [text for text, _ in newer_drivers(gpu, floor)]


def _either(steps: list[str], gpu: Gpu) -> str:
    return "; or ".join(steps) or f"no CUDA release serves {gpu} on its driver; update the driver"
