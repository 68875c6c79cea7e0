"""The options by which `check` and `audit` accept findings and write reports."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

from archgen._base.errors import ArchgenError
from archgen._base.phrases import counted
from archgen._check.accepted import Accepted, load_accepted
from archgen._check.accepted.entries import Entry
from archgen._cli import options as shared
from archgen._cli.console import complain, deliver

if TYPE_CHECKING:
    from archgen._render.for_ci import Results

# For each report: its help, the endings of its file, and what such a file starts with
_REPORTS = {
    "html": ("a report page", (".html", ".htm"), b"<"),
    "junit": ("JUnit XML, for a CI system's test view", (".xml",), b"<"),
    "markdown": ("Markdown, for a job summary or a pull request", (".md", ".markdown"), b"## archgen"),
}


def add_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("accepting findings, and reports (for a report, - is stdout)")
    helps = {
        "accept": "let the findings in this file pass",
        "accept-current": "write today's findings to such a file, and let them pass",
        **{name: f"also write {what}" for name, (what, _, _) in _REPORTS.items()},
    }
    for name, text in helps.items():
        shared.takes_files(group.add_argument(f"--{name}", metavar="FILE", action=shared.Once, help=text))


def prepare(options: Namespace, *inputs: str | None) -> Accepted:
    """Before the long work: refuse an output that would destroy something, and read what is accepted."""
    outputs = [path for name in (*_REPORTS, "accept_current") if (path := getattr(options, name)) is not None]
    if len(set(map(os.path.realpath, outputs + ["-"] * options.json))) < len(outputs) + options.json:
        raise ArchgenError("two outputs would go to the same place", hint="give each a file of its own")
    for name, (what, endings, start) in _REPORTS.items():
        shared.refuse_to_overwrite(getattr(options, name), options.accept, *inputs)
        _refuse_another_kind(getattr(options, name), name, what.partition(",")[0], endings, start)
    shared.refuse_to_overwrite(options.accept_current, *inputs)
    if options.accept_current is None:
        return Accepted() if options.accept is None else load_accepted(options.accept)
    if options.accept not in (None, options.accept_current):
        raise ArchgenError("--accept and --accept-current name different files", hint="give one of them")
    # Entries that still apply are kept with their reasons, and a file of any other kind is refused.
    return load_accepted(options.accept_current) if os.path.isfile(options.accept_current) else Accepted()


def takes_stdout(options: Namespace) -> bool:
    return "-" in (getattr(options, name) for name in (*_REPORTS, "accept_current"))


def write(options: Namespace, page: Callable[[], str], results: Callable[[], "Results"]) -> None:
    if options.html is not None:
        deliver(page(), options.html)
    if options.junit is not None or options.markdown is not None:
        from archgen._render.for_ci import junit_text, markdown_text

        for path, render in ((options.junit, junit_text), (options.markdown, markdown_text)):
            if path is not None:
                deliver(render(results()), path)


def accept_current(path: str, accepted: Accepted, new: list[Entry]) -> None:
    from archgen._check.accepted.writing import accepted_text

    kept = accepted.used()
    deliver(accepted_text([*kept, *new]), path)
    dropped = len(accepted.entries) - len(kept)
    complain(f"{path}: {counted(len(new), 'finding')} newly accepted, {len(kept)} kept, {dropped} dropped")


def _refuse_another_kind(
    path: str | None, option: str, what: str, endings: tuple[str, ...], start: bytes
) -> None:
    """`--html dist/*.whl` would make a page of the first wheel."""
    if path and os.path.isfile(path) and not path.lower().endswith(endings):
        with open(path, "rb") as file:
            if file.read(len(start)) not in (b"", start):
                hint = f"name the file to write: --{option} report{endings[0]}"
                raise ArchgenError(f"this is not {what}, and would be lost", place=path, hint=hint)
