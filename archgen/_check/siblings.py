"""Libraries that a package ships once for each toolkit, and of which it loads one."""

from collections.abc import Sequence

from archgen._catalog.libraries import TOOLKIT_MARK, base_name
from archgen._check.files import FileVerdict
from archgen._check.installed_libraries import InstalledLibraries
from archgen._model.code import OLD_DRIVER, Outcome, badness
from archgen._model.facts import FileFacts
from archgen._model.findings import Excuse, ExcuseKind
from archgen._model.location import Location
from archgen._rule.hosts import runtime_demands

_Sibling = list[FileVerdict]  # one file; or, where a folder is named for the toolkit, all the files in it


def passed_over_siblings(
    verdicts: Sequence[FileVerdict], libraries: InstalledLibraries
) -> dict[Location, Excuse]:
    """An excuse for each file whose sibling for another toolkit serves the GPU at least as well."""
    excuses: dict[Location, Excuse] = {}
    for family in _families(verdicts):
        best = min(family, key=lambda sibling: _rank(sibling, libraries))
        chosen = best[0].file.location.path
        name = base_name(chosen) if TOOLKIT_MARK.search(base_name(chosen)) else chosen
        evidence = f"it is built for another CUDA release than {name}, which is judged instead"
        for sibling in family:
            if sibling is not best:
                excuses |= {
                    verdict.file.location: Excuse(ExcuseKind.SIBLING, evidence) for verdict in sibling
                }
    return excuses


def _families(verdicts: Sequence[FileVerdict]) -> list[list[_Sibling]]:
    """Siblings have one name but for a CUDA release, and their own code confirms that release."""
    by_pattern: dict[Location, dict[tuple[str, int], _Sibling]] = {}
    for verdict in verdicts:
        location = verdict.file.location
        mark = TOOLKIT_MARK.search(location.path)
        if mark is None or not (verdict.native_outcomes or verdict.findings or verdict.excused):
            continue
        rest_of_the_name = location.path[mark.end() :].partition("/")[0]
        pattern = location.beside(f"{location.path[: mark.start()]}*{rest_of_the_name}")
        by_pattern.setdefault(pattern, {}).setdefault((mark[0], int(mark["major"])), []).append(verdict)

    families = []
    for siblings in by_pattern.values():
        confirmed = []
        for (_, major), sibling in siblings.items():
            if any(major in _cuda_majors(verdict.file) for verdict in sibling):
                confirmed.append(sibling)
        if len(confirmed) > 1:
            families.append(confirmed)
    return families


def _cuda_majors(file: FileFacts) -> set[int]:
    built_with = {group.toolkit.major for group in file.groups if group.toolkit}
    return built_with | {demand.floor.cuda.major for demand in runtime_demands(file.links).values()}


def _rank(sibling: _Sibling, libraries: InstalledLibraries) -> tuple[object, ...]:
    """The best first; among equals, one that has its libraries, that a driver would cure, and the oldest."""
    findings = [finding for verdict in sibling for finding in verdict.findings]
    has_native_code = any(verdict.native_outcomes for verdict in sibling)
    worst = max(
        (badness(finding.outcome) for finding in findings),
        default=0 if has_native_code else badness(Outcome.FAILS),
    )
    lacks_a_library = any(libraries.missing_for(verdict.file) for verdict in sibling)
    needs_more_than_a_driver = any(finding.cause not in OLD_DRIVER for finding in findings)
    cuda_level = max((floor.cuda for verdict in sibling if (floor := verdict.floor)), default=())
    return worst, lacks_a_library, needs_more_than_a_driver, cuda_level
