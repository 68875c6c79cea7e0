"""Make prebuilt software start without JIT: compile its own PTX now, and add the cubins to its files.

Needs ptxas, and neither the source nor a GPU. archgen's `repair` extra installs ptxas.
"""

from argparse import ArgumentParser, Namespace

from archgen._binary.units.workers import Workers
from archgen._cli import editing
from archgen._cli import options as shared
from archgen._cli.console import Exit, progress_bar, say, say_json, warn
from archgen._model.code import Outcome
from archgen._render.edits import repair_data, repair_text
from archgen._rewrite.repair import Settings, repair

EXAMPLES = """\
examples:
  archgen repair libvendor.so -o fixed/libvendor.so --gpu H100 --driver 580
  archgen repair wheels/*.whl -o fixed/ --prune
  archgen repair .venv --in-place"""


def add_arguments(parser: ArgumentParser) -> None:
    editing.add_arguments(parser)
    parser.add_argument("--prune", action="store_true", help="also take out what the fleet never loads")
    shared.takes_files(
        parser.add_argument(
            "--ptxas", metavar="PATH", action="append", default=[], help="use only this ptxas; repeatable"
        )
    )
    parser.add_argument(
        "-j", "--jobs", metavar="N", type=count, help="compile this many at once; by default one a core"
    )
    shared.add_fleet(parser)


def run(options: Namespace) -> Exit:
    settings = Settings(options.ptxas, options.jobs, options.prune, options.dry_run)
    with editing.stopping_like_ctrl_c(), progress_bar("compiling") as progress:
        result = repair(editing.job_of(options), settings, Workers(progress, processes=True))
    warn((*result.check.report.warnings, *result.warnings))
    if options.json:
        say_json(repair_data(result))
    else:
        say(repair_text(result, dry_run=options.dry_run))
    if result.ok:
        return Exit.YES
    return Exit.CANNOT_TELL if all(each.outcome is Outcome.UNKNOWN for each in result.left) else Exit.NO


def count(text: str) -> int:
    """An argparse type; its name is what argparse calls a bad value."""
    if not 0 < int(text) <= 1024:
        raise ValueError(text)
    return int(text)
