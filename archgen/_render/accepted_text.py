"""Accepted findings in words, for the reports that have room to list them."""

from collections.abc import Iterable

from archgen._base.phrases import listed, one_line
from archgen._model.findings import Finding
from archgen._model.results import AuditResult, CheckResult
from archgen._render.audit_text import row_names
from archgen._render.blocks import gpu_labels

PASSES_AS_ACCEPTED = "passes only with accepted findings"


def accepted_in_check(result: CheckResult) -> list[str]:
    """A line for each file, cause and reason."""
    labels = gpu_labels(row.gpu for row in result.rows)
    return _lines(
        (str(finding.location), labels[row.gpu], finding) for row in result.rows for finding in row.accepted
    )


def accepted_in_audit(result: AuditResult) -> list[str]:
    """A line for each package, cause and reason."""
    names = row_names(result)
    findings: list[tuple[str, str, Finding]] = []
    for row in result.rows:
        for audited in row.packages:
            findings += ((str(audited.package), names[row.gpu], finding) for finding in audited.accepted)
    return _lines(findings)


def reasons(findings: Iterable[Finding]) -> str:
    """Why the findings of one file or package on one GPU were accepted."""
    texts = (f"accepted [{finding.cause}]: {_reason(finding)}" for finding in findings)
    return one_line("; ".join(dict.fromkeys(texts)))


def _lines(findings: Iterable[tuple[str, str, Finding]]) -> list[str]:
    """Each finding comes after the names of its subject and of its GPU."""
    gpus: dict[tuple[str, str], list[str]] = {}
    for subject, gpu, finding in findings:
        before_gpus = f"{subject}: {finding.outcome}"
        after_gpus = f"[{finding.cause}]: {_reason(finding)}"
        gpus.setdefault((before_gpus, after_gpus), []).append(gpu)
    return [one_line(f"{before} on {listed(names)} {after}") for (before, after), names in gpus.items()]


def _reason(finding: Finding) -> str:
    return " ".join(finding.accepted_because.split()) or "the entry gives no reason"
