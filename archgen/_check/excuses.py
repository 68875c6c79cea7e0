"""The one step that decides what is excused. It goes by evidence: a name alone excuses nothing."""

from collections.abc import Sequence
from typing import NamedTuple

from archgen._base.phrases import listed
from archgen._binary.archives.walk import looks_like_a_binary
from archgen._binary.survey import Survey, uses_cuda
from archgen._catalog.libraries import base_name
from archgen._check.files import FileVerdict
from archgen._check.installed_libraries import InstalledLibraries
from archgen._check.siblings import passed_over_siblings
from archgen._check.variants import Variants, is_named_for_its_target, is_specific
from archgen._model.code import NOTHING_FITS, Cause, Outcome, Role
from archgen._model.facts import FileFacts, FileKind, UnitFacts
from archgen._model.findings import Excuse, ExcuseKind, Finding, Strictness

_UNREAD = (Cause.DAMAGED, Cause.NOT_READ)
_NEVER_RUN = (ExcuseKind.CACHED_COPY, ExcuseKind.PACKAGE_DATA, ExcuseKind.LOOSE_IMAGE, ExcuseKind.LINK_INPUT)


class Context(NamedTuple):
    survey: Survey
    libraries: InstalledLibraries
    strictness: Strictness
    has_more_than_loose_images: bool  # anywhere in the survey


def with_excuses(verdicts: Sequence[FileVerdict], context: Context) -> list[FileVerdict]:
    """The verdicts on files that are installed together, with each excused finding moved to `excused`."""
    if context.strictness is Strictness.STRICT:
        return list(verdicts)
    neighbours = _Neighbours(verdicts)
    excused = []
    for verdict in verdicts:
        if reason := _why_never_run(verdict.file, neighbours, context):
            excused.append(_as_unused(verdict, reason, context.strictness))
        else:
            excused.append(_with_unit_excuses(verdict, neighbours, context.strictness))
    # Siblings come last, as they are compared by what is left of their findings.
    siblings = passed_over_siblings([verdict for verdict in excused if not verdict.unused], context.libraries)
    for index, verdict in enumerate(excused):
        if reason := siblings.get(verdict.file.location):
            excused[index] = _as_unused(verdict, reason, context.strictness)
    return excused


class _Neighbours:
    """What the files of one package show about each other."""

    def __init__(self, verdicts: Sequence[FileVerdict]) -> None:
        files = [verdict.file for verdict in verdicts]
        loadable = (FileKind.LIBRARY, FileKind.PROGRAM, FileKind.FAT_BINARY)
        self.has_loadable_file = any(file.kind in loadable and uses_cuda(file) for file in files)
        serving = [
            verdict.file for verdict in verdicts if not verdict.file.nvidia and Variants(verdict).has_cubin
        ]
        self.serving_file = next(iter(serving), None)
        self.serving_variant = next(filter(is_named_for_its_target, serving), None)
        general = [file for file in files if not _is_all_specific(file) and not is_named_for_its_target(file)]
        self.linked_names = {name for file in general for name in file.links}


def _why_never_run(file: FileFacts, neighbours: _Neighbours, context: Context) -> Excuse | None:
    survey = context.survey
    if file.location in survey.cached:
        return Excuse(ExcuseKind.CACHED_COPY, "it lies only in an installer's cache")
    if str(file.location) in survey.files_under:
        return None  # the user asked about this very file
    is_listed = bool(survey.owners[file.location].installer)
    is_installed = is_listed or survey.image_of(file.location) is not None
    if file.unread and is_installed and not uses_cuda(file) and _is_data(file):
        return Excuse(ExcuseKind.PACKAGE_DATA, "it is an installed archive, and not a library or a program")
    if file.kind is FileKind.LOOSE_IMAGE and context.has_more_than_loose_images:
        return Excuse(ExcuseKind.LOOSE_IMAGE, "it is a loose cubin or PTX file, among which programs choose")
    if file.kind is FileKind.LINK_INPUT and is_listed and neighbours.has_loadable_file:
        return Excuse(ExcuseKind.LINK_INPUT, "it is input for a linker, in a package that has linked files")
    if file.nvidia and file.nvidia.use == "tool":
        evidence = (
            f"it is part of {file.nvidia.product} ({file.nvidia_evidence}), which no ordinary run loads"
        )
        return Excuse(ExcuseKind.NVIDIA_ON_REQUEST, evidence)
    return None


def _is_data(file: FileFacts) -> bool:
    """Such as the archive that a package's tests have broken on purpose."""
    return file.kind is FileKind.UNKNOWN and not looks_like_a_binary(file.location.path)


def _as_unused(verdict: FileVerdict, excuse: Excuse, strictness: Strictness) -> FileVerdict:
    findings = []
    for finding in verdict.findings:
        may_hide_damage = finding.cause in _UNREAD and excuse.kind not in _NEVER_RUN
        findings.append(finding if may_hide_damage else finding._replace(excuse=excuse))
    return _sorted_out(verdict, findings, strictness)._replace(unused=excuse)


def _with_unit_excuses(verdict: FileVerdict, neighbours: _Neighbours, strictness: Strictness) -> FileVerdict:
    variants = Variants(verdict)
    optional = _as_an_optional_library(verdict.file, neighbours) if not variants.has_cubin else None
    findings = []
    for finding in verdict.findings:
        if optional and finding.cause in NOTHING_FITS:
            findings.append(finding._replace(excuse=optional))
        elif excuse := variants.excuse(finding):
            findings.append(finding._replace(excuse=excuse))
        else:
            findings += _split_by_name(finding, variants)
    return _sorted_out(verdict, findings, strictness)


def _split_by_name(finding: Finding, variants: Variants) -> list[Finding]:
    units_by_excuse: dict[Excuse | None, list[UnitFacts]] = {}
    for unit in finding.units:
        units_by_excuse.setdefault(variants.excuse_by_name(finding, unit), []).append(unit)
    parts = [finding._replace(units=tuple(units), excuse=excuse) for excuse, units in units_by_excuse.items()]
    return parts or [finding]


def _as_an_optional_library(file: FileFacts, neighbours: _Neighbours) -> Excuse | None:
    """A program is never optional, and neither is a library that general code links."""
    is_linked = not neighbours.linked_names.isdisjoint((file.own_name, base_name(file.location.path)))
    can_be_optional = (
        file.kind in (FileKind.LIBRARY, FileKind.FAT_BINARY) and not file.nvidia and not is_linked
    )
    if not can_be_optional:
        return None
    targets = listed(cubin for group in file.groups if group.has_code for cubin in group.cubins)
    if neighbours.serving_variant and is_named_for_its_target(file):
        other = neighbours.serving_variant.location.path
        evidence = f"the library has only {targets}, its path says so, and {other} is the one for this GPU"
        return Excuse(ExcuseKind.NAMED_VARIANT, evidence)
    if not _is_all_specific(file) or neighbours.serving_file is None:
        return None
    serving = base_name(neighbours.serving_file.location.path)
    evidence = f"the library has only {targets}, nothing links it, and {serving} serves this GPU"
    return Excuse(ExcuseKind.OPTIONAL_LIBRARY, evidence)


def _is_all_specific(file: FileFacts) -> bool:
    return file.has_code and all(is_specific(group) for group in file.groups if group.has_code)


def _sorted_out(verdict: FileVerdict, findings: list[Finding], strictness: Strictness) -> FileVerdict:
    """The verdict with these findings in place of its own."""
    kept = []
    excused = list(verdict.excused)
    for finding in findings:
        if finding.excuse and _applies(finding, finding.excuse, strictness):
            excused.append(finding)
        else:
            kept.append(finding._replace(excuse=None))
    return verdict._replace(findings=tuple(kept), excused=tuple(excused))


def _applies(finding: Finding, excuse: Excuse, strictness: Strictness) -> bool:
    """`--lenient` excuses code that is not for the GPU, but neither a JIT nor a driver that is too old."""
    if strictness is not Strictness.LENIENT or finding.cause in NOTHING_FITS:
        return True
    if finding.file.nvidia and finding.group and finding.group.role is Role.TEXT:
        return True  # a probe of a few lines
    return excuse.kind in (*_NEVER_RUN, ExcuseKind.SIBLING) and finding.outcome is not Outcome.JIT
