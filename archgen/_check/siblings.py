"""The signs that only other files can give: siblings for other toolkits, and optional libraries."""

import re
from collections.abc import Collection, Sequence

from archgen._check.judge import Judgement, Verdict
from archgen._model.code import OLD_DRIVER, Cause, Outcome, badness
from archgen._model.findings import Leniency, Sign
from archgen._model.fleet import Gpu
from archgen._model.location import Location

# In a file's own name (libx_cuda128.so, libx_cuda118_nocublaslt.so) or in that of its folder (cuda_v12/)
TOOLKIT_MARK = re.compile(
    r"(?i)(?<![a-z])cu(?:da)?[_-]?v?1\d(?:[._]?\d)?(?!\d)(?:_no[a-z]+)?(?=[^/]*(?:/[^/]+)?$)"
)


def verdicts_on(
    gpu: Gpu, files: Sequence[Judgement], leniency: Leniency, stranded: Collection[Location] = ()
) -> dict[Location, Verdict]:
    """Each file's verdict, with the signs settled. The `stranded` link a CUDA library that is absent."""
    verdicts = {file.location: file.verdicts[gpu] for file in files if gpu in file.verdicts}
    if not any(map(_has_code_for_the_gpu, verdicts.values())):
        verdicts = {location: _unsigned(verdict, Sign.OPTIONAL) for location, verdict in verdicts.items()}

    families: dict[Location, dict[str, list[Location]]] = {}
    for location, verdict in verdicts.items():
        if (mark := TOOLKIT_MARK.search(location.path)) and (verdict.native or verdict.findings):
            rest = location.path[mark.end() :].partition("/")[0]
            pattern = location.beside(f"{location.path[: mark.start()]}*{rest}")
            families.setdefault(pattern, {}).setdefault(mark[0], []).append(location)
    for family in families.values():
        best = min(
            family.values(),
            key=lambda sibling: _rank(
                [verdicts[each] for each in sibling], leniency, any(each in stranded for each in sibling)
            ),
        )
        for location in (each for sibling in family.values() if sibling is not best for each in sibling):
            findings = tuple(each._replace(sign=Sign.SIBLING) for each in verdicts[location].findings)
            verdicts[location] = verdicts[location]._replace(findings=findings, floor=None, passed_over=True)
    return verdicts


def _has_code_for_the_gpu(verdict: Verdict) -> bool:
    return bool(verdict.native) or any(each.code is Cause.CUDA_TOO_NEW for each in verdict.findings)


def _unsigned(verdict: Verdict, sign: Sign) -> Verdict:
    findings = tuple(each._replace(sign=None) if each.sign is sign else each for each in verdict.findings)
    return verdict._replace(findings=findings)


def _rank(sibling: list[Verdict], leniency: Leniency, is_stranded: bool) -> tuple[object, ...]:
    """The best first; among equals, one that has its libraries, that a driver would cure, and the oldest."""
    real = [
        each
        for verdict in sibling
        for each in verdict.findings
        if not leniency.excuses(each.sign, each.code, each.outcome)
    ]
    serves = bool(real) or any(verdict.native for verdict in sibling)
    return (
        max((badness(each.outcome) for each in real), default=0 if serves else badness(Outcome.FAILS)),
        is_stranded,
        any(each.code not in OLD_DRIVER for each in real),
        max((verdict.floor.cuda for verdict in sibling if verdict.floor), default=()),
    )
