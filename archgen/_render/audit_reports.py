"""An audit as data, as a page, and as the cases that JUnit and Markdown show."""

from archgen._base.phrases import printable
from archgen._model.audit import Audit, PackageReport
from archgen._render.audit_text import column_names, grid, hosts_of, root_causes, verdict
from archgen._render.data import VERSION, Data
from archgen._render.for_ci import Case, Results


def audit_data(audit: Audit) -> Data:
    gpus = [
        {
            "name": each.name,
            "capability": str(each.capability),
            "outcome": each.outcome,
            "least_driver": each.least_driver,
            "packages": list(map(_package_data, each.packages)),
            "ok": each.ok,
            "driver": each.driver,
            "hosts": each.gpu.hosts,
        }
        for each in audit.gpus
    ]
    return VERSION | {"ok": audit.ok, "notes": audit.notes, "gpus": gpus, "warnings": audit.warnings}


def audit_page(audit: Audit, fleet_source: str) -> str:
    from archgen._render.templates import shipped

    rows = [(each, hosts_of(each.gpu), verdict(each.packages)) for each in audit.gpus]
    return printable(
        shipped(
            "audit.html",
            audit=audit,
            fleet=fleet_source,
            rows=rows,
            columns=column_names(audit),
            grid=grid(audit),
            causes=root_causes(audit),
        )
    )


def audit_results(audit: Audit) -> Results:
    cases = []
    for package, cells in grid(audit).items():
        for gpu, column, cell in zip(audit.gpus, column_names(audit), cells, strict=True):
            own = (each for each in gpu.packages if each.package == package and not each.ok)
            lines = tuple(
                line
                for each in own
                for line in (f"{package} {each.reason} [{each.code}]", f"fix: {each.remedy}")
            )
            cases += [Case(str(package), column, cell.outcome, cell.ok, lines)] if cell else []
    paragraphs = [
        (f"{each.sentence} [{each.code}]", [f"on: {each.rows}", *(f"fix: {text}" for text in each.remedies)])
        for each in root_causes(audit)
    ]
    return Results(
        "archgen audit", audit.ok, cases, [*paragraphs, *[("Notes", list(audit.notes))] * bool(audit.notes)]
    )


def _package_data(report: PackageReport) -> Data:
    return {
        "name": report.name,
        "version": report.version,
        "outcome": report.outcome,
        "code": report.code,
        "reason": report.reason and f"it {report.reason}",
        "remedy": report.remedy,
        "ok": report.ok,
        "whole": report.whole,
        "files": report.files,
    }
