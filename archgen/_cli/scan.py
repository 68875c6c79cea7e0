"""Turn what your tools already print into a fleet file. With no argument: this machine.

Reads nvidia-smi (also behind clush, pdsh or ansible), lspci -nn, sinfo, scontrol,
slurm.conf, Kubernetes nodes and ResourceSlices, spreadsheets (CSV or .xlsx), PyTorch's
collect_env, deviceQuery, and lists such as '8x A100'.
"""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator

from archgen._base.errors import ArchgenError, CannotTellError
from archgen._base.phrases import listed
from archgen._base.text import plain, read_pieces
from archgen._cli import options as shared
from archgen._cli.console import Exit, complain, deliver, progress_bar, warn
from archgen._fleet.file import Settings
from archgen._fleet.scan.importers import read_inventory
from archgen._fleet.scan.importers.headings import ASKABLE, Answers
from archgen._fleet.scan.importers.workbook import is_workbook, read_workbook
from archgen._fleet.scan.local import local_gpus
from archgen._fleet.scan.merge import merge
from archgen._fleet.scan.records import Reading
from archgen._fleet.scan.ssh import ask_hosts
from archgen._fleet.scan.update import Kept, kept_of
from archgen._render.fleet_text import fleet_text

EXAMPLES = """\
examples:
  archgen scan -o fleet.yaml
  archgen scan --hosts 'gpu[01-64]' -o fleet.yaml
  kubectl get nodes -o json | archgen scan - lab.csv -o fleet.yaml
  archgen scan assets.xlsx --column 'gpu=Current GPU'"""

_MAX_MIB = 1024


def add_arguments(parser: ArgumentParser) -> None:
    shared.takes_files(
        parser.add_argument("files", nargs="*", metavar="FILE", help="an inventory; - is stdin")
    )
    parser.add_argument("--hosts", metavar="RANGE", action=shared.Once, help="ask these hosts over ssh")
    parser.add_argument(
        "--timeout", metavar="SECONDS", type=shared.seconds, default=30, help="for each host; 30 by default"
    )
    parser.add_argument(
        "--column",
        metavar="ROLE=HEADER",
        action="append",
        default=[],
        help=f"the column of a table that holds the {', '.join(ASKABLE)}; HEADER may be none; repeatable",
    )
    shared.add_output(parser)


def run(options: Namespace) -> Exit:
    shared.refuse_to_overwrite(options.output, *options.files, updates_a_fleet=True)
    answers = Answers(options.column)
    updating = options.output and os.path.isfile(options.output)
    kept = kept_of(options.output) if updating else Kept(Settings({}, {}))
    with progress_bar("scanning") as progress:
        scan = merge(_inputs(options, answers, progress), kept.settings.aliases)
    errors = [*scan.errors, *answers.unmet()]
    warn(scan.columns, "note")
    warn(scan.warnings)
    if not errors:
        deliver(fleet_text(scan.gpus, kept), options.output)
        warn(f"{options.output}: this comment was not kept: {comment}" for comment in kept.lost_comments)
        return Exit.YES
    places: dict[tuple[str, str], list[str]] = {}
    for error in errors:
        places.setdefault((error.fact, error.hint), []).append(error.place)
    last_hint = ""
    for (fact, hint), where in places.items():
        once = ArchgenError(fact, place=listed(where, len(where)), hint="" if hint == last_hint else hint)
        complain(f"error: {once}")
        last_hint = hint
    if updating:
        complain(f"{options.output} is unchanged")
    return Exit.CANNOT_TELL if all(isinstance(error, CannotTellError) for error in errors) else Exit.BAD_INPUT


def _inputs(
    options: Namespace, answers: Answers, progress: Callable[[int, int], None] | None
) -> Iterator[Iterable[Reading]]:
    for path in {os.path.realpath(path): path for path in options.files}.values():
        if os.path.isfile(path) and is_workbook(path):
            yield read_workbook(path, answers)
        else:
            pieces = map(plain, read_pieces(path, _MAX_MIB))
            yield read_inventory(pieces, "stdin" if path == "-" else path, answers)
    if options.hosts is not None:
        yield ask_hosts(options.hosts, options.timeout, progress)
    elif not options.files:
        yield local_gpus()
