"""Find out why CUDA is slow to start, or slow in a run, or what an error means. It only reads.

Files are judged for this machine's GPUs, unless a fleet is named.
"""

import os
from argparse import ArgumentParser, Namespace

from archgen._base.errors import CannotTellError, at
from archgen._base.text import plain, read_verbatim
from archgen._binary.archives.walk import require_paths
from archgen._binary.units.workers import Workers
from archgen._check import check
from archgen._cli import options as shared
from archgen._cli.console import Exit, progress_bar, say, say_json
from archgen._diagnose.doctor import Evidence, diagnose
from archgen._diagnose.doctor.log import diagnose_log
from archgen._fleet.sources import has_default_fleet
from archgen._gpu.jit_cache import cache_settings
from archgen._gpu.start_up import BrokenDriverError, time_start_up
from archgen._gpu.trace import read_trace
from archgen._gpu.watch import watch
from archgen._model.evidence import Diagnosis
from archgen._model.findings import FOR_DOCTOR
from archgen._model.fleet import distinct
from archgen._model.report import Check
from archgen._model.versions import parse_driver
from archgen._render.data import flat_data
from archgen._render.run_text import diagnosis_text

EXAMPLES = """\
examples:
  archgen doctor
  archgen doctor build/libkernels.so -- python train.py --steps 200
  archgen doctor --trace trace.json
  python train.py 2>&1 | archgen doctor --log -"""

_MAX_LOG_MIB = 64


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [PATH...] [--trace FILE] [--log FILE] [--json] [fleet options] [-- COMMAND...]"
    shared.add_paths(parser, "*")
    shared.takes_files(
        parser.add_argument(
            "--trace", metavar="FILE", action=shared.Once, help="a Chrome trace from the PyTorch profiler"
        )
    )
    shared.takes_files(
        parser.add_argument(
            "--log", metavar="FILE", action=shared.Once, help="explain the errors in this text; - is stdin"
        )
    )
    shared.add_json(parser)
    shared.add_fleet(parser)


def run(options: Namespace) -> Exit:
    require_paths(options.paths)
    diagnosis = _diagnosis(options)
    if diagnosis.command_failure:
        code = Exit.COMMAND_FAILED
    else:
        code = Exit.NO if diagnosis.findings else Exit.CANNOT_TELL if diagnosis.could_not_tell else Exit.YES
    if options.json:
        say_json(flat_data(diagnosis) | {"ok": code is Exit.YES})
    else:
        say(diagnosis_text(diagnosis))
    return code


def _diagnosis(options: Namespace) -> Diagnosis:
    if options.log is None:
        return diagnose(_gather(options))
    text = plain(read_verbatim(options.log, _MAX_LOG_MIB), keep_commands=True)
    # A log may be from anywhere, so neither this machine nor a default fleet is taken for its source.
    is_named = options.gpu or options.fleet is not None or options.local
    with at("--driver"):
        driver = None if options.driver is None else parse_driver(options.driver)
    of_log = diagnose_log(text, distinct(shared.chosen_fleet(options).gpus) if is_named else (), driver)
    if not (options.paths or options.trace or options.command):
        return of_log
    rest = diagnose(_gather(options))
    return rest._replace(
        findings=of_log.findings + rest.findings,
        checked=of_log.checked + rest.checked,
        could_not_tell=of_log.could_not_tell + rest.could_not_tell,
    )


def _gather(options: Namespace) -> Evidence:
    evidence = Evidence(
        cache_settings(os.environ), trace=None if options.trace is None else read_trace(options.trace)
    )
    try:
        # Before anything else wakes the GPU: an idle one is what a fresh process meets.
        evidence = evidence._replace(start_up=time_start_up())
    except BrokenDriverError as error:
        if options.command or not (options.paths or options.trace):  # files and traces need no driver
            evidence = evidence._replace(faults=(error.finding,))
    except CannotTellError as error:
        if not (options.paths or options.trace or options.command):
            return evidence._replace(gaps=(f"{error.fact}; {error.hint}",))
    if options.paths:
        try:
            evidence = evidence._replace(files=_check_files(options, has_gpu=evidence.start_up is not None))
        except CannotTellError as error:
            evidence = evidence._replace(gaps=(f"the files were not judged: {error.fact}; {error.hint}",))
    return evidence._replace(run=watch(options.command, sample=True)) if options.command else evidence


def _check_files(options: Namespace, *, has_gpu: bool) -> Check:
    if not options.gpu and options.fleet is None and (has_gpu or not has_default_fleet()):
        options.local = True
    fleet = shared.chosen_fleet(options)
    with progress_bar("reading") as progress:
        # Lenient, as a vendor's variants for other GPUs slow nothing down.
        return check(options.paths, fleet, leniency=FOR_DOCTOR, effort=Workers(progress, processes=True))
