"""Run a command with an empty JIT cache of its own, and report whether anything was compiled."""

from argparse import ArgumentParser, Namespace

from archgen._base.errors import ArchgenError
from archgen._cli import options as shared
from archgen._cli.console import say, say_json
from archgen._cli.exit_codes import Ending
from archgen._diagnose.prove import prove
from archgen._gpu.watch import watch
from archgen._model.answer import CommandFailure
from archgen._render.run_data import proof_data
from archgen._render.run_text import proof_text

EXAMPLES = """\
examples:
  archgen prove -- python -m pytest tests/gpu
  archgen prove --eager --ignore 'nopCudnn*' -- ./server --self-test"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [--eager] [--ignore GLOB] [--json] -- COMMAND..."
    parser.add_argument("--eager", action="store_true", help="also load the units that the run does not use")
    shared.add_ignore(parser, "kernels")
    shared.add_json(parser)


def run(options: Namespace) -> Ending:
    if not options.command:
        raise ArchgenError("no command was given", hint="put it after `--`: archgen prove -- python train.py")
    proof = prove(watch(options.command, eager=options.eager), options.ignore)
    if options.json:
        say_json(proof_data(proof))
    else:
        say(proof_text(proof))
    return CommandFailure(proof.exit_code) if proof.exit_code else proof.answer
