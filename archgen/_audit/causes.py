"""One package's findings on one GPU, folded into causes."""

from collections.abc import Iterator, Sequence

from archgen._audit.installed import Installed
from archgen._audit.wording import reason_and_remedy
from archgen._check.accepted import Accepted
from archgen._check.reports import split
from archgen._model.audit import PackageReport
from archgen._model.code import OLD_DRIVER, Cause, Outcome, worst
from archgen._model.findings import Finding
from archgen._model.fleet import Policy

_OF_THE_MAJOR_VERSION = (Cause.CUDA_TOO_NEW, Cause.RUNTIME_TOO_NEW)


def package_reports(
    installed: Installed, more: Sequence[Finding], policy: Policy, accepted: Accepted
) -> Iterator[PackageReport]:
    package, findings = installed.owner.package, installed.real_findings()
    if installed.is_nvidia_s:  # these do use the runtime that they were linked with
        findings = [
            each._replace(code=Cause.CUDA_TOO_NEW, outcome=Outcome.FAILS)
            if each.code is Cause.MIXED_TOOLKITS
            else each
            for each in findings
        ]
    # Code from too new a CUDA is one cause, whichever way each file shows it.
    too_new = any(each.code in _OF_THE_MAJOR_VERSION for each in findings)
    by_code: dict[Cause, list[Finding]] = {}
    for each in (*findings, *more):
        code = (
            Cause.CUDA_TOO_NEW if too_new and each.code in (*OLD_DRIVER, Cause.MIXED_TOOLKITS) else each.code
        )
        by_code.setdefault(code, []).append(each._replace(code=code))
    if Cause.NO_IMAGE in by_code:  # and so is having no code, with or without LTO-IR
        by_code[Cause.NO_IMAGE] += (
            each._replace(code=Cause.NO_IMAGE) for each in by_code.pop(Cause.LTO_ONLY, ())
        )
        if installed.is_whole(
            by_code[Cause.NO_IMAGE]
        ):  # then a repair of the little that has PTX cures nothing
            by_code = {
                code: [each._replace(repairable=False) for each in some] for code, some in by_code.items()
            }
    outcomes = {outcome for verdict in installed.verdicts.values() for outcome in verdict.native}
    reported = False
    for code, some in by_code.items():
        whole = code is Cause.CUDA_TOO_NEW or not any(each.units for each in some) or installed.is_whole(some)
        kept = [part for each in some for part in split(each, accepted, package.name, whole)[0]]
        if not kept:
            outcomes.add(Outcome.PARTIAL)
            continue
        reported = True
        reason, remedy = reason_and_remedy(installed, code, kept, whole)
        files = tuple(dict.fromkeys(str(each.location) for each in kept))
        ok = all(each.passes(policy) for each in kept)
        yield PackageReport(
            *package, worst(each.outcome for each in kept), code.value, reason, remedy, ok, whole, files
        )
    if not reported:
        yield PackageReport(*package, worst(outcomes or {Outcome.PARTIAL}))
