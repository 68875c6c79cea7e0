"""Print a line of architectures for each target of a CMake project. Only ArchgenProject.cmake runs this."""

from argparse import ArgumentParser, Namespace

from archgen._cli import options as shared
from archgen._cli.console import say, warn
from archgen._model.answer import Answer
from archgen._plan import planner
from archgen._plan.nvcc import choose_toolkit
from archgen._steering.takeover import take_over
from archgen._steering.targets import for_build_cpu

EXAMPLES = ""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("targets", nargs="*")
    parser.add_argument("--widen", action="store_true")
    parser.add_argument("--processor", default="")
    shared.add_fleet(parser)
    shared.add_toolkit(parser)


def run(options: Namespace) -> Answer:
    fleet = for_build_cpu(shared.chosen_fleet(options), options.processor)
    plan = planner.plan(fleet, choose_toolkit(options.nvcc, options.cuda))
    takeover = take_over(options.targets, plan, options.widen)
    warn((*plan.warnings, *takeover.warnings))
    say("\n".join(takeover.architecture_lists))
    return Answer.YES
