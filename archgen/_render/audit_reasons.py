"""A package's cause in words. Each reason follows the package's name, as the rest of a sentence."""

from archgen._base.phrases import counted, listed, shortened
from archgen._binary.archives.names import image_name_in
from archgen._catalog.libraries import base_name
from archgen._model.code import Cause, Outcome
from archgen._model.facts import UnitFacts
from archgen._model.findings import Finding
from archgen._model.location import Location
from archgen._model.results import PackageCause


def reason_text(cause: PackageCause) -> str:
    images = listed(filter(None, (image_name_in(finding.location) for finding in cause.findings)))
    if not images or cause.cause in (Cause.DAMAGED, Cause.NOT_READ):
        return _reason(cause)
    return f"(in image {images}) {_reason(cause)}"


def _reason(cause: PackageCause) -> str:
    first = max(cause.findings, key=lambda finding: len(finding.units))
    needs = max((finding.needs for finding in cause.findings if finding.needs), default=None)
    if cause.cause is Cause.CUDA_TOO_NEW and needs:
        return f"is a CUDA {needs.major} build, which the driver is too old for"
    if cause.cause in (Cause.DAMAGED, Cause.NOT_READ):
        return f"could not be read: {first.location}: {first.reason}"
    if cause.cause is Cause.WRONG_CPU:
        cpus = listed(finding.file.cpu for finding in cause.findings)
        return f"is built for {cpus}, and these hosts are {first.gpu.cpu}"
    if not first.units:
        return first.reason
    where = "" if cause.whole_alone else f" in {_places(cause)}"
    if cause.cause is Cause.NEEDS_JIT:
        return f"has no cubin for the GPU{where}, so its PTX is compiled at start-up"
    if cause.cause is Cause.PTX_TOO_NEW:
        return f"has only PTX for the GPU{where}, from CUDA {needs}, which the driver is too old for"
    if cause.cause in (Cause.NO_IMAGE, Cause.LTO_ONLY):
        return f"has no code for the GPU{where}{_what_it_has(cause)}"
    return f"{'cannot' if first.outcome is Outcome.FAILS else 'may not'} be loaded{where}: {first.reason}"


def _by_file(cause: PackageCause) -> dict[Location, list[Finding]]:
    findings: dict[Location, list[Finding]] = {}
    for finding in cause.findings:
        findings.setdefault(finding.location, []).append(finding)
    return findings


def _places(cause: PackageCause) -> str:
    by_file = _by_file(cause)
    places = []
    for location, findings in by_file.items():
        name = base_name(location.path)
        if location in cause.whole_files:
            places.append(name)
            continue
        units = [unit for finding in findings for unit in finding.units]
        examples = listed(map(_example_name, units), 2 if len(by_file) == 1 else 1)
        places.append(f"{counted(len(units), 'unit')} of {name} ({examples})")
    return listed(places, 3)


def _example_name(unit: UnitFacts) -> str:
    has_source_name = unit.name.endswith(".cu")
    return shortened(unit.kernels[0] if unit.kernels and not has_source_name else unit.identity)


def _what_it_has(cause: PackageCause) -> str:
    """The widest list of each file. NVIDIA's packages give none, so that they can share one paragraph."""
    lists: dict[str, str] = {}
    for location, findings in _by_file(cause).items():
        if not findings[0].file.nvidia:
            widest = max(findings, key=lambda finding: (len(finding.targets), len(finding.units)))
            lists.setdefault(" ".join(widest.targets), base_name(location.path))
    if len(lists) == 1:
        return f"; it has {next(iter(lists))}"
    return "".join(f"; {name} has {targets}" for targets, name in list(lists.items())[:3])
