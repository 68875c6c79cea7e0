"""Run any build with a stand-in as nvcc, so that it compiles for the fleet, and check what it makes."""

import json
import os
import platform
import signal
from argparse import REMAINDER, SUPPRESS, ArgumentParser, Namespace

from archgen._base.errors import ArchgenError
from archgen._base.files import write_if_changed
from archgen._check.accepted import Accepted, load_accepted
from archgen._cli import options as shared
from archgen._cli.console import Exit, complain, warn
from archgen._plan import planner
from archgen._plan.nvcc import ask_nvcc, find_nvcc
from archgen._render.build_data import build_data
from archgen._render.build_text import build_text
from archgen._steering.account import Account
from archgen._steering.build_cpu import for_build_cpu
from archgen._steering.run import run_build
from archgen._steering.shadow import real_nvcc

EXAMPLES = """\
examples:
  archgen build --fleet fleet.yaml -- make -j8
  archgen build --gpu A100 --gpu H100 -- pip wheel --no-deps .
  archgen build --report build.json -- sh -c 'cmake -B build && cmake --build build'"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTIONS] -- COMMAND..."
    parser.add_argument("--widen", action="store_true", help="also add GPUs below a call's lowest target")
    for flag, what, text in (
        ("--accept", "FILE", "let the findings in this file pass"),
        ("--report", "FILE", "also write the account as JSON"),
        ("--nvcc", "PATH", "the real compiler"),
    ):
        shared.takes_files(parser.add_argument(flag, metavar=what, action=shared.Once, help=text))
    shared.add_fleet(parser)
    parser.add_argument("stray", nargs=REMAINDER, help=SUPPRESS)  # a command with no `--` before it


def run(options: Namespace) -> Exit:
    if options.stray or not options.command:
        raise ArchgenError(
            "the command must come last, after `--`", hint="write it as: archgen build -- make"
        )
    fleet = shared.chosen_fleet(options)
    if options.cpu is None:
        fleet = for_build_cpu(fleet, platform.machine())
    shared.refuse_to_overwrite(options.report, fleet.source, options.accept)
    _refuse_unwritable(options.report)
    waivers = Accepted() if options.accept is None else load_accepted(options.accept)
    plan = planner.plan(fleet, ask_nvcc(_compiler(options.nvcc)))
    warn(plan.warnings)

    named = options.nvcc is not None
    account = run_build(options.command, plan, widen=options.widen, only_this_nvcc=named, waivers=waivers)
    complain(f"\n{build_text(account)}")
    warn(account.warnings)
    if options.report is not None:
        data = build_data(account, (*plan.warnings, *account.warnings))
        write_if_changed(options.report, json.dumps(data, indent=2) + "\n")
    return _exit(account)


def _compiler(named: str | None) -> str:
    nvcc = find_nvcc() if named is None else named
    if not nvcc:
        raise ArchgenError("nvcc was not found", hint="put it on PATH, or give --nvcc PATH")
    return real_nvcc(nvcc)


def _refuse_unwritable(report: str | None) -> None:
    """Now, and not after an hour's build."""
    if report is not None:
        folder = os.path.dirname(os.path.realpath(report))
        if (
            not report
            or (os.path.exists(report) and not os.path.isfile(report))
            or not os.access(folder, os.W_OK)
        ):
            hint = "name a file in a folder that exists and is writable"
            raise ArchgenError("cannot write the report there", place=report or "--report", hint=hint)


def _exit(account: Account) -> Exit:
    if account.exit_code:
        return Exit.INTERRUPTED if account.exit_code == -signal.SIGINT else Exit.COMMAND_FAILED
    return Exit.YES if account.ok else Exit.NO if account.refuted else Exit.CANNOT_TELL
