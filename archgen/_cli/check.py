"""Check that built files load without JIT on every GPU of the fleet. Needs no GPU and no toolkit.

This is the strict gate for your own build. For software that you only install, use `archgen audit`.
"""

import os
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from archgen._base.errors import ArchgenError, at
from archgen._binary.units.workers import Workers
from archgen._check import check
from archgen._check.accepted import Accepted
from archgen._cli import options as shared
from archgen._cli import reports
from archgen._cli.console import Exit, progress_bar, say, say_json, warn
from archgen._model.findings import LENIENT, STRICT
from archgen._model.fleet import Fleet
from archgen._model.report import Check
from archgen._model.versions import parse_release
from archgen._render.check_text import check_text
from archgen._render.data import report_data

if TYPE_CHECKING:
    from archgen._render.for_ci import Results

EXAMPLES = """\
examples:
  archgen check dist/*.whl --fleet fleet.yaml
  archgen check libhopper.so --only '>=9.0' --as-planned
  archgen check --targets '7.5;8.0;9.0+PTX' --gpu B200"""


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_paths(parser, "*")
    parser.add_argument(
        "--as-planned", action="store_true", help="also require the plan's targets: no fewer, and no more"
    )
    parser.add_argument("--lenient", action="store_true", help="excuse code that is meant for other GPUs")
    shared.add_ignore(parser, "files or source names")
    parser.add_argument(
        "--targets",
        metavar="LIST",
        action=shared.Once,
        help="judge a published architecture list instead of files",
    )
    parser.add_argument("--cuda", metavar="X.Y", help="with --targets: the release that built it")
    parser.add_argument("-q", "--quiet", action="store_true", help="print nothing if it passes")
    shared.add_json(parser)
    reports.add_arguments(parser)
    shared.add_fleet(parser)


def run(options: Namespace) -> Exit:
    _refuse_nonsense(options)
    fleet = shared.chosen_fleet(options)
    accepted = reports.prepare(options, fleet.source, *options.paths)
    result = _checked(options, fleet, accepted)
    silent = options.quiet and result.report.ok
    if not silent:
        warn(result.report.warnings)
    if options.json:
        say_json(report_data(result.report))
    elif not silent and not reports.takes_stdout(options):
        say(check_text(result))
    reports.write(options, lambda: _page(result, fleet), lambda: _results(result))
    if options.accept_current is not None:
        from archgen._check.accepted.writing import entries_for_check

        reports.accept_current(options.accept_current, accepted, entries_for_check(result))
        return Exit.YES
    return Exit.YES if result.report.ok else Exit.NO if result.refuted else Exit.CANNOT_TELL


def _refuse_nonsense(options: Namespace) -> None:
    if options.targets is not None and (options.paths or options.as_planned):
        raise ArchgenError(
            "--targets judges a list, and takes no path or --as-planned", hint="put the list in quotes"
        )
    if options.targets is None and not options.paths:
        raise ArchgenError(
            "there is nothing to check", hint="name a file or a folder, or give --targets LIST"
        )
    if options.cuda is not None and options.targets is None:
        raise ArchgenError(
            "--cuda goes only with --targets", hint="leave it out: a file says which toolkit built it"
        )
    for path in (each for each in options.paths if not os.path.lexists(each)):
        from archgen._audit.targets import is_image_name, is_requirement

        if is_requirement(path) or is_image_name(path):
            hint = f"check the path; if it is a package or an image to fetch, run `archgen audit '{path}'`"
            raise ArchgenError("there is no such file", place=path, hint=hint)


def _checked(options: Namespace, fleet: Fleet, accepted: Accepted) -> Check:
    if options.targets is not None:
        from archgen._catalog.target_lists import parse_list
        from archgen._check.lists import check_targets

        with at("--targets"):
            targets = parse_list(options.targets)
        with at("--cuda"):
            return check_targets(targets, options.cuda and parse_release(options.cuda), fleet, accepted)
    with progress_bar("checking") as progress:
        return check(
            options.paths,
            fleet,
            leniency=LENIENT if options.lenient else STRICT,
            ignore=options.ignore,
            as_planned=options.as_planned,
            accepted=accepted,
            effort=Workers(progress, processes=True),
        )


def _page(result: Check, fleet: Fleet) -> str:
    from archgen._render.html import report_page

    return report_page(result, fleet.source)


def _results(result: Check) -> "Results":
    from archgen._render.check_results import check_results

    return check_results(result)
