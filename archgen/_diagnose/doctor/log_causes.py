"""Make the general explanation of a known error specific, with the GPU, driver and build that a log names.

Every claim about what loads on a GPU comes from the rule.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from archgen._catalog.drivers import Floor, cubin_floor, driver_is_known, meets, paired_floor
from archgen._catalog.toolkits import known_toolkit, releases
from archgen._diagnose.doctor.log_facts import LogFacts
from archgen._model.code import NATIVE, Image, Kind, Load, Outcome, Target
from archgen._model.evidence import DoctorFinding
from archgen._model.fleet import Gpu
from archgen._model.versions import Capability, Release
from archgen._rule import demands, fits, load

_NO_GPU = "the log names no GPU; add --gpu NAME to have it judged"
_ANY_GPU = Gpu("", Capability(8, 0))  # driver floors are the same for all GPUs but Tegra parts
_OLDER_BUILD = "or use a build from an older CUDA; `archgen audit` names the package"
_REPAIR = "find the file with `archgen audit`, and give it cubins with `archgen repair PATH --in-place`"


class _ListOnGpu(NamedTuple):
    """What the rule says of one of the log's target lists on one of its GPUs."""

    gpu: Gpu
    targets: Sequence[Target]
    load: Load


def refine(finding: DoctorFinding, facts: LogFacts) -> DoctorFinding:
    """Return the finding for a known error, with the evidence and the remedy that the log's facts allow."""
    refiner = _REFINERS_BY_KIND.get(finding.kind)
    return refiner(finding, facts) if refiner else finding


def findings_without_error(facts: LogFacts) -> list[DoctorFinding]:
    """Judge a text that holds no error, such as a GPU's name beside `torch.cuda.get_arch_list()`."""
    outcomes = {result.load.outcome for result in _judge_lists(facts)}
    if Outcome.FAILS in outcomes:
        kind = "no-image"
        title = "The listed targets do not load on this GPU"
    elif Outcome.JIT in outcomes:
        kind = "no-cubin"
        title = "The listed targets have no cubin for this GPU"
    else:
        return []
    return [_no_image(DoctorFinding(kind=kind, title=title, evidence=(), remedy=""), facts)]


def _no_image(finding: DoctorFinding, facts: LogFacts) -> DoctorFinding:
    if not facts.gpus:
        return _with_evidence(finding, _NO_GPU)
    results = list(_judge_lists(facts))
    finding = _with_evidence(finding, *map(_describe, results))
    if results:
        remedies = [_remedy_for(result) for result in results if result.load.outcome is Outcome.FAILS]
    else:
        remedies = [_build_remedy(gpu) for gpu in facts.gpus]
    if remedies:
        remedy = "; ".join(dict.fromkeys(remedies))
        return finding._replace(remedy=f"{remedy}. `archgen audit` names the package")

    # None of the target lists in the log fails on any of its GPUs.
    if finding.kind == "no-image":
        return finding._replace(
            remedy="the listed build is not the one that failed; `archgen audit` names the package that is"
        )
    if all(result.load.outcome in NATIVE for result in results):
        return finding._replace(
            title="PyTorch's warning is a false alarm: its code runs on this GPU",
            remedy="none is needed; `archgen audit` confirms that for the whole environment",
        )
    return finding._replace(remedy=_REPAIR)


def _judge_lists(facts: LogFacts) -> Iterator[_ListOnGpu]:
    for gpu in facts.gpus:
        for targets in facts.target_lists:
            images = [Image(target, facts.built_with) for target in targets]
            yield _ListOnGpu(gpu=gpu, targets=targets, load=load(images, gpu))


def _describe(result: _ListOnGpu) -> str:
    targets = " ".join(map(str, result.targets))
    if result.load.image is None:
        return f"none of the listed targets ({targets}) serves {result.gpu}"
    return f"of the listed targets ({targets}), on {result.gpu}: {result.load.reason}"


def _remedy_for(failure: _ListOnGpu) -> str:
    if failure.load.image is None:
        return _build_remedy(failure.gpu)
    # A target fits the GPU, so it failed because the driver is too old for it.
    return f"update to {demands(failure.load.image)[0].floor} or later"


def _build_remedy(gpu: Gpu, suffix: str = "") -> str:
    """Name the CUDA releases that build a cubin for the GPU, preferring those that its driver can load."""
    building_releases = [release for release in releases() if _builds_cubin(release, gpu, suffix)]
    if not building_releases:
        return f"no CUDA release that archgen knows builds {Target(Kind.CUBIN, gpu.capability, suffix)}"
    loading_releases = [release for release in building_releases if _may_meet(gpu, cubin_floor(release))]
    if loading_releases:
        needs = f"CUDA {_range_text(loading_releases)}"
    else:
        needs = f"CUDA {_range_text(building_releases)}, and {cubin_floor(building_releases[0])} or later"
    features = " --features specific" if suffix else ""
    command = f"archgen build --gpu {gpu.capability}{features} -- COMMAND"
    return f"{gpu} needs a build for it from {needs}: install one, or make one with `{command}`"


def _builds_cubin(release: Release, gpu: Gpu, suffix: str) -> bool:
    return any(cubin.suffix == suffix and fits(cubin, gpu) for cubin in known_toolkit(release).cubins)


def _range_text(cuda_releases: Sequence[Release]) -> str:
    first, last = cuda_releases[0], cuda_releases[-1]
    if last == max(releases()):
        return f"{first} or later"
    if first < last:
        return f"{first} to {last}"
    return str(first)


def _ptx_too_new(finding: DoctorFinding, facts: LogFacts) -> DoctorFinding:
    finding = _with_driver_and_build(finding, facts)
    if facts.built_with is None:
        return finding
    ptx_floor = paired_floor(facts.built_with)
    if _driver_meets(facts, ptx_floor):
        return _with_evidence(
            finding, "that driver can compile this build's PTX, so the PTX that failed is another package's"
        )
    remedy = f"update to {ptx_floor} or later"
    # A cubin, unlike PTX, loads on any driver of its major version.
    if _driver_meets(facts, cubin_floor(facts.built_with)):
        return finding._replace(remedy=f"{remedy}; or {_REPAIR}")
    return finding._replace(remedy=f"{remedy}, {_OLDER_BUILD}")


def _old_driver(finding: DoctorFinding, facts: LogFacts) -> DoctorFinding:
    finding = _with_driver_and_build(finding, facts)
    if facts.built_with is None:
        return finding
    # The container toolkit asks for the image's own CUDA level, and the runtime only for its major version.
    is_from_container_toolkit = "cuda>=" in _quoted_line(finding)
    floor = paired_floor(facts.built_with) if is_from_container_toolkit else cubin_floor(facts.built_with)
    if _driver_meets(facts, floor):
        return _with_evidence(
            finding, "that driver is new enough, so the program does not see it, or loads a newer runtime"
        )
    return finding._replace(remedy=f"update to {floor} or later, {_OLDER_BUILD}")


def _no_cubin(finding: DoctorFinding, facts: LogFacts) -> DoctorFinding:
    evidence = [f"the code runs on {gpu}, after a wait whenever the JIT cache is cold" for gpu in facts.gpus]
    return _with_evidence(finding, *evidence)


def _needs_specific(finding: DoctorFinding, facts: LogFacts) -> DoctorFinding:
    if not facts.gpus:
        return _with_evidence(finding, _NO_GPU)
    finding = _with_evidence(finding, *map(_describe, _judge_lists(facts)))
    kernel_is_for_hopper = "sm90a" in _quoted_line(finding).lower()
    for gpu in facts.gpus:
        specific_target = Target(Kind.CUBIN, gpu.capability, "a")
        is_already_built = any(specific_target in targets for targets in facts.target_lists)
        is_wrong_gpu = kernel_is_for_hopper and specific_target.number != "90a"
        can_be_built = specific_target in known_toolkit(max(releases())).cubins
        if is_already_built or is_wrong_gpu or not can_be_built:
            finding = _with_evidence(
                finding, f"the kernel is written for another architecture than that of {gpu}"
            )
            return finding._replace(
                remedy="choose another back end; `archgen inspect --kernels PATH` shows which are stubs"
            )
        finding = _with_evidence(
            finding, f"{gpu} runs such kernels only from {specific_target}, not from plain code or PTX"
        )
    return finding._replace(remedy="; ".join(_build_remedy(gpu, "a") for gpu in facts.gpus))


def _with_driver_and_build(finding: DoctorFinding, facts: LogFacts) -> DoctorFinding:
    evidence = []
    if facts.driver:
        evidence.append(f"the driver is {facts.driver}")
    elif facts.driver_cuda:
        evidence.append(f"the driver supports CUDA {facts.driver_cuda}")
    if facts.built_with:
        evidence.append(f"the build is from CUDA {facts.built_with}")
    return _with_evidence(finding, *evidence)


def _driver_meets(facts: LogFacts, floor: Floor) -> bool:
    """Whether the log shows that the driver meets the floor. False if it says nothing of the driver."""
    if facts.driver_cuda:
        return facts.driver_cuda >= floor.cuda
    gpus = facts.gpus or [_ANY_GPU._replace(driver=facts.driver)]
    return all(meets(gpu, floor) for gpu in gpus)


def _may_meet(gpu: Gpu, floor: Floor) -> bool:
    """Whether the GPU's driver meets the floor. True if its driver is not known."""
    return not driver_is_known(gpu) or bool(meets(gpu, floor))


def _quoted_line(finding: DoctorFinding) -> str:
    """The first evidence for a known error is the line of the log that shows it."""
    return finding.evidence[0]


def _with_evidence(finding: DoctorFinding, *evidence: str) -> DoctorFinding:
    """Return the finding with this evidence added, leaving out repeats."""
    return finding._replace(evidence=tuple(dict.fromkeys((*finding.evidence, *evidence))))


_REFINERS_BY_KIND: dict[str, Callable[[DoctorFinding, LogFacts], DoctorFinding]] = {
    "no-image": _no_image,
    "torch-unsupported": _no_image,
    "ptx-too-new": _ptx_too_new,
    "old-driver": _old_driver,
    "compat-unsupported": _with_driver_and_build,
    "no-cubin": _no_cubin,
    "needs-specific": _needs_specific,
}
