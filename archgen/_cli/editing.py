"""What `prune` and `repair` share."""

import signal
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from archgen._base.errors import ArchgenError
from archgen._cli import options as shared
from archgen._rewrite.editor.session import Job


def add_arguments(parser: ArgumentParser) -> None:
    shared.takes_files(
        parser.add_argument(
            "paths", nargs="+", metavar="PATH", help="binaries, wheels, folders or environments"
        )
    )
    where = parser.add_mutually_exclusive_group()
    shared.takes_files(
        where.add_argument(
            "-o", "--output", metavar="OUT", help="write a copy: a file for one file, and else a folder"
        )
    )
    where.add_argument("--in-place", action="store_true", help="replace each file that changes")
    parser.add_argument("--dry-run", action="store_true", help="say what would be done, and write nothing")
    parser.add_argument(
        "--include-nvidia", action="store_true", help="in a folder, change NVIDIA's own libraries too"
    )
    shared.add_json(parser)


def job_of(options: Namespace) -> Job:
    if options.output is None and not (options.in_place or options.dry_run):
        raise ArchgenError(
            "it is not said where the result goes", hint="give -o OUT, --in-place or --dry-run"
        )
    fleet = shared.chosen_fleet(options)
    shared.refuse_to_overwrite(options.output, fleet.source)
    return Job(options.paths, options.output, fleet, include_nvidia=options.include_nvidia)


@contextmanager
def stopping_like_ctrl_c() -> Iterator[None]:
    """So that a cancelled job removes its half-written copy."""
    ending = (each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP"))
    caught = [each for each in ending if signal.getsignal(each) is signal.SIG_DFL]  # not what nohup ignores
    for each in caught:
        signal.signal(each, signal.default_int_handler)
    try:
        yield
    finally:
        for each in caught:
            signal.signal(each, signal.SIG_DFL)
