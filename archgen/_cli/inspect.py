"""List the device code in built files, and the known GPUs that would load it natively, JIT or fail."""

from argparse import ArgumentParser, Namespace

from archgen._base.phrases import one_line
from archgen._binary.units.workers import Workers
from archgen._check.inspection import inspect
from archgen._cli import options as shared
from archgen._cli.console import complain, progress_bar, say, say_json, width
from archgen._model.answer import Answer
from archgen._render.inspect_text import inspect_text
from archgen._render.verdict_data import inspection_data, inspection_problems

EXAMPLES = """\
examples:
  archgen inspect libkernels.so
  archgen inspect --kernels libkernels.so
  archgen inspect dist/*.whl --json"""


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_paths(parser)
    parser.add_argument(
        "--kernels", action="store_true", help="also list the kernels by size, and mark stubs"
    )
    shared.add_verbose(parser)
    shared.add_json(parser)


def run(options: Namespace) -> Answer:
    with progress_bar("reading") as progress:
        inspection = inspect(
            options.paths, kernels=options.kernels, workers=Workers(progress, processes=True)
        )
    if options.json:
        say_json(inspection_data(inspection))
    elif inspection.files:
        say(inspect_text(inspection, width()))
    for problem in inspection_problems(inspection):
        complain(f"error: {one_line(problem)}")
    return inspection.answer
