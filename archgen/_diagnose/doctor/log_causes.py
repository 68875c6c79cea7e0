"""Sharpen a known error's general explanation with what its log names. The rule decides each claim."""

from collections.abc import Callable, Iterator, Sequence

from archgen._catalog.drivers import Floor, cubin_floor, driver_is_known, meets, paired_floor
from archgen._catalog.toolkits import known_toolkit, releases
from archgen._diagnose.doctor.log_facts import LogFacts
from archgen._model.code import NATIVE, Image, Kind, Load, Outcome, Target
from archgen._model.evidence import Finding
from archgen._model.fleet import Gpu
from archgen._model.versions import Capability
from archgen._rule import demands, fits, load

_NO_GPU = "the log names no GPU; add --gpu NAME to have it judged"
_ANY_GPU = Gpu("", Capability(8, 0))  # driver floors are the same for all but Tegra parts
_OLDER_BUILD = "or use a build from an older CUDA; `archgen audit` names the package"
_REPAIR = "find the file with `archgen audit`, and give it cubins with `archgen repair PATH --in-place`"


def unserved(facts: LogFacts) -> Iterator[Finding]:
    """For a text with no error in it, such as a GPU's name beside `torch.cuda.get_arch_list()`."""
    outcomes = {answer.outcome for _, _, answer in _loads(facts)}
    if Outcome.FAILS in outcomes:
        yield _no_image(Finding("no-image", "The listed targets do not load on this GPU", (), ""), facts)
    elif Outcome.JIT in outcomes:
        yield _no_image(Finding("no-cubin", "The listed targets have no cubin for this GPU", (), ""), facts)


def _no_image(finding: Finding, facts: LogFacts) -> Finding:
    if not facts.gpus:
        return _with(finding, _NO_GPU)
    loads = list(_loads(facts))
    failing = [(gpu, answer) for gpu, _, answer in loads if answer.outcome is Outcome.FAILS]
    finding = _with(finding, *(_verdict(*each) for each in loads))
    if failing or not loads:
        remedies = [_cure(*each) for each in failing] or map(_build_for, facts.gpus)
        return finding._replace(
            remedy="; ".join(dict.fromkeys(remedies)) + ". `archgen audit` names the package"
        )
    is_native = all(answer.outcome in NATIVE for _, _, answer in loads)
    if finding.kind == "no-image":
        remedy = "the listed build is not the one that failed; `archgen audit` names the package that is"
    elif is_native:
        finding = finding._replace(title="PyTorch's warning is a false alarm: its code runs on this GPU")
        remedy = "none is needed; `archgen audit` confirms that for the whole environment"
    else:
        remedy = _REPAIR
    return finding._replace(remedy=remedy)


def _loads(facts: LogFacts) -> Iterator[tuple[Gpu, Sequence[Target], Load]]:
    for gpu in facts.gpus:
        for targets in facts.lists:
            yield gpu, targets, load([Image(target, facts.built_with) for target in targets], gpu)


def _verdict(gpu: Gpu, targets: Sequence[Target], answer: Load) -> str:
    listing = " ".join(map(str, targets))
    if answer.image is None:
        return f"none of the listed targets ({listing}) serves {gpu}"
    return f"of the listed targets ({listing}), on {gpu}: {answer.reason}"


def _cure(gpu: Gpu, answer: Load) -> str:
    if answer.image is None:
        return _build_for(gpu)
    # A target fits, and the driver is too old for it.
    return f"update to {demands(answer.image)[0].floor} or later"


def _build_for(gpu: Gpu, suffix: str = "") -> str:
    """Which toolkits make a cubin for it, leaving out those whose cubins its driver would refuse."""
    own = Target(Kind.CUBIN, gpu.capability, suffix)
    able = [
        release
        for release in releases()
        if any(cubin.suffix == suffix and fits(cubin, gpu) for cubin in known_toolkit(release).cubins)
    ]
    if not able:
        return f"no CUDA release that archgen knows builds {own}"
    loading = [release for release in able if _allows(gpu, cubin_floor(release))]
    first, last = (loading or able)[0], (loading or able)[-1]
    span = (
        f"{first} or later"
        if last == max(releases())
        else f"{first} to {last}"
        if first < last
        else str(first)
    )
    driver = "" if loading else f", and {cubin_floor(first)} or later"
    features = " --features specific" if suffix else ""
    command = f"archgen build --gpu {gpu.capability}{features} -- COMMAND"
    return f"{gpu} needs a build for it from CUDA {span}{driver}: install one, or make one with `{command}`"


def _ptx_too_new(finding: Finding, facts: LogFacts) -> Finding:
    finding = _with(finding, *_driver_and_build(facts))
    if facts.built_with is None:
        return finding
    needed, for_cubins = paired_floor(facts.built_with), cubin_floor(facts.built_with)
    if _driver_meets(facts, needed):
        return _with(finding, "that driver reads that PTX, so the PTX that failed is another package's")
    remedy = f"update to {needed} or later"
    if _driver_meets(facts, for_cubins):  # a cubin, unlike PTX, loads on any driver of its major version
        return finding._replace(remedy=f"{remedy}; or {_REPAIR}")
    return finding._replace(remedy=f"{remedy}, {_OLDER_BUILD}")


def _old_driver(finding: Finding, facts: LogFacts) -> Finding:
    finding = _with(finding, *_driver_and_build(facts))
    if facts.built_with is None:
        return finding
    # The container toolkit asks for the image's own CUDA level, and the runtime only for its major version.
    needed = (paired_floor if "cuda>=" in finding.evidence[0] else cubin_floor)(facts.built_with)
    if _driver_meets(facts, needed):
        return _with(
            finding, "that driver is new enough, so the program does not see it, or loads a newer runtime"
        )
    return finding._replace(remedy=f"update to {needed} or later, {_OLDER_BUILD}")


def _no_cubin(finding: Finding, facts: LogFacts) -> Finding:
    return _with(
        finding, *(f"it runs on {gpu}, after a wait whenever the JIT cache is cold" for gpu in facts.gpus)
    )


def _needs_specific(finding: Finding, facts: LogFacts) -> Finding:
    if not facts.gpus:
        return _with(finding, _NO_GPU)
    finding = _with(finding, *(_verdict(*each) for each in _loads(facts)))
    for gpu in facts.gpus:
        own = Target(Kind.CUBIN, gpu.capability, "a")
        is_for_hopper = "sm90a" in finding.evidence[0].lower()
        has_own = any(own in targets for targets in facts.lists)
        if (
            has_own
            or (is_for_hopper and own.number != "90a")
            or own not in known_toolkit(max(releases())).cubins
        ):
            finding = _with(finding, f"the kernel is written for another architecture than that of {gpu}")
            remedy = "choose another back end; `archgen inspect --kernels PATH` shows which are stubs"
            return finding._replace(remedy=remedy)
        finding = _with(finding, f"{gpu} runs such kernels only from {own}, not from plain code or PTX")
    return finding._replace(remedy="; ".join(_build_for(gpu, "a") for gpu in facts.gpus))


def _driver_and_build(facts: LogFacts) -> Iterator[str]:
    if facts.driver:
        yield f"the driver is {facts.driver}"
    elif facts.driver_cuda:
        yield f"the driver supports CUDA {facts.driver_cuda}"
    if facts.built_with:
        yield f"the build is from CUDA {facts.built_with}"


def _driver_meets(facts: LogFacts, floor: Floor) -> bool:
    """False too where the log does not say."""
    if facts.driver_cuda:
        return facts.driver_cuda >= floor.cuda
    gpus = facts.gpus or [_ANY_GPU._replace(driver=facts.driver)]
    return all(meets(gpu, floor) for gpu in gpus)


def _allows(gpu: Gpu, floor: Floor) -> bool:
    return not driver_is_known(gpu) or bool(meets(gpu, floor))


def _with(finding: Finding, *evidence: str) -> Finding:
    return finding._replace(evidence=tuple(dict.fromkeys((*finding.evidence, *evidence))))


BY_KIND: dict[str, Callable[[Finding, LogFacts], Finding]] = {
    "no-image": _no_image,
    "torch-unsupported": _no_image,
    "ptx-too-new": _ptx_too_new,
    "old-driver": _old_driver,
    "compat-unsupported": lambda finding, facts: _with(finding, *_driver_and_build(facts)),
    "no-cubin": _no_cubin,
    "needs-specific": _needs_specific,
}
