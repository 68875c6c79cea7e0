"""Make prebuilt software start without JIT: compile its own PTX now, and add the cubins to its files.

Needs ptxas, and neither the source nor a GPU. archgen's `repair` extra installs ptxas.
"""

from argparse import ArgumentParser, Namespace

from archgen._audit.run import DETAIL
from archgen._binary.units.workers import Workers
from archgen._cli import editing, reports
from archgen._cli import options as shared
from archgen._cli.console import progress_bar, say, say_json, warn, width
from archgen._model.answer import Answer
from archgen._render.edits import repair_data, repair_text
from archgen._rewrite.repair.run import RepairOptions, repair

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
    shared.add_explain(parser)
    shared.add_fleet(parser, policy_keys=("cover", "ptx", "jit"))


def run(options: Namespace) -> Answer:
    if not options.prune:
        shared.warn_of_idle_policy(options, ("ptx",), "on `archgen repair` without --prune")
    repair_options = RepairOptions(
        ptxas=options.ptxas, jobs=options.jobs, prune=options.prune, dry_run=options.dry_run
    )
    with editing.stopping_like_ctrl_c(), progress_bar("compiling") as progress:
        result = repair(
            editing.session_for(options, DETAIL), repair_options, Workers(progress, processes=True)
        )
    warn((*result.after.warnings, *result.warnings))
    if options.json:
        say_json(repair_data(result))
    else:
        say(repair_text(result, width()))
    reports.explain(options, result.after, on_stderr=options.json)
    return result.answer


def count(text: str) -> int:
    """An argparse type; its name is what argparse calls a bad value."""
    if not 0 < int(text) <= 1024:
        raise ValueError(text)
    return int(text)
