"""Tell an inventory's format by its content, and read it."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain

from archgen._base.errors import ArchgenError, at
from archgen._fleet.hosts import expand, refuse_too_many_hosts
from archgen._fleet.scan.importers import (
    bare_rows,
    collect_env,
    device_query,
    documents,
    fanout,
    kubectl_text,
    lspci,
    nvidia_smi,
    other_tools,
    pivots,
    slurm_config,
    slurm_sinfo,
    spreadsheet,
)
from archgen._fleet.scan.importers.headings import Answers
from archgen._fleet.scan.importers.ledger import SSH_FAILURE, Ledger, no_answer
from archgen._fleet.scan.records import NO_GPU, ColumnsUsed, GpuRecord, Note, Reading

_Importer = tuple[Callable[[str], object], Callable[[Ledger], Iterable[Reading]]]

# Reports whose `Key: value` lines could pass for the replies of hosts named Key.
_REPORTS: tuple[_Importer, ...] = (
    (kubectl_text.DESCRIPTION.search, kubectl_text.read_descriptions),
    (collect_env.REPORT.search, collect_env.read),
    (device_query.REPORT.search, device_query.read),
    (device_query.GGML.search, device_query.read_ggml),
    (nvidia_smi.QUERY.search, nvidia_smi.read_query),
    (other_tools.command_instead, other_tools.refuse),
)
_UNAME = re.compile(r"x86_64|aarch64|arm64|ppc64le")


def _importers(answers: Answers) -> tuple[_Importer, ...]:
    """The most distinctive first. Each sees only the lines that those before it left."""
    read_tables = partial(spreadsheet.read, answers=answers)
    return (
        *_REPORTS,
        (kubectl_text.LABEL_TABLE.search, kubectl_text.read_label_table),
        (nvidia_smi.XML.search, nvidia_smi.read_xml),
        (nvidia_smi.BANNER.search, nvidia_smi.read_table),
        (pivots.has_model_columns, pivots.read_model_columns),
        (bare_rows.COUNTED_HEADER.search, bare_rows.read),
        (partial(spreadsheet.has_header, answers=answers, least=2), read_tables),  # cells may hold any text
        (nvidia_smi.LISTED.search, nvidia_smi.read_list),
        (slurm_config.RECORD.search, slurm_config.read),
        (nvidia_smi.TROUBLE.search, nvidia_smi.read_trouble),
        (lspci.DEVICE.search, lspci.read),
        (slurm_sinfo.ROW.search, slurm_sinfo.read),
        (partial(spreadsheet.has_header, answers=answers, least=1), read_tables),
        (bare_rows.recognises, bare_rows.read),
    )


def read_inventory(pieces: Iterable[str], place: str, answers: Answers) -> Iterator[Reading]:
    """The text comes in pieces that end with a line, so that a cluster's YAML is never held whole."""
    rest = iter(pieces)
    first = next(rest, "")
    if re.search(r"(?im)^gpus:[ \t]*(\[|$)", first) and re.search(r"(?m)^ *- |^gpus: *\[", first):
        hint = "use it with --fleet, or update it with -o"
        yield ArchgenError("this is a fleet file already", place=place, hint=hint)
        return
    if start := documents.YAML.search(first):
        ledger = Ledger(first[: start.start()], place)
        yaml = chain([first[start.start() :]], rest)
        yield from _accounted(
            ledger, [documents.read_yaml(yaml, first.count("\n", 0, start.start()), ledger)]
        )
        return
    # No format has such gaps, and patterns would crawl through them.
    text = "".join(re.sub(r" {100,}", " " * 99, piece) for piece in chain([first], rest))
    is_report = any(recognises(first) for recognises, _ in _REPORTS)
    if not fanout.has_headings(text) and (is_report or not fanout.has_prefixes(text)):
        yield from _read_one(text, place, answers)
        return
    replies = fanout.replies(text)
    refuse_too_many_hosts(" ".join(replies), place)
    for hosts, reply in replies.items():
        if hosts:
            yield from read_reply(hosts, reply, f"{place}: {hosts}", answers)
        else:
            yield from _read_one("\n".join(reply.lines), place, answers, beside_hosts=True)


def read_reply(hosts: str, reply: fanout.Reply, place: str, answers: Answers) -> Iterator[Reading]:
    """What some hosts all said. A failure needs no more explaining only if they have no GPU."""
    cpu = next(filter(_UNAME.fullmatch, map(str.strip, reply.lines)), "")
    lines = [line for line in reply.lines if line.strip() != cpu]
    text = "\n".join(lines)
    trouble = list(nvidia_smi.TROUBLE.finditer(text))
    no_gpu = any(each["none"] and "non-zero" not in each[0] for each in trouble)
    explained = no_gpu or any(not each["none"] for each in trouble)
    if not explained and (reply.failures or SSH_FAILURE.search(text) or not text):
        yield no_answer("; ".join([*lines[-1:], *reply.failures]) or "it printed nothing", place)
        return
    if NO_GPU.fullmatch(text.strip()):
        return
    with at(place):
        names = expand(hosts)
    if no_gpu:
        why = "as nvidia-smi finds none" if "devices" in text else "having no nvidia-smi"
        yield Note(f"taken to have no GPU, {why}", hosts)
    for reading in _read_one(text, place, answers):
        if isinstance(reading, GpuRecord):
            seen = reading._replace(place=place, cpu=reading.cpu or cpu)
            yield from (seen._replace(host=seen.host or name) for name in names)
        elif not isinstance(reading, ColumnsUsed):  # those are nvidia-smi's own
            if isinstance(reading, ArchgenError):
                reading.place = place  # a line number within one host's share would mislead
            yield reading


def _read_one(text: str, place: str, answers: Answers, *, beside_hosts: bool = False) -> Iterator[Reading]:
    def importers_in_turn() -> Iterator[Iterable[Reading]]:
        yield documents.read_json(found, ledger)
        left = ledger.text()
        refuse_too_many_hosts(left, place)
        for recognises, read in _importers(answers):
            if left and recognises(left):
                yield read(ledger)
                left = ledger.text()

    try:
        found, around = documents.split_json(text, place)
    except ArchgenError as error:
        yield error
        return
    ledger = Ledger(around, place)
    yield from _accounted(ledger, importers_in_turn(), beside_hosts=beside_hosts)


def _accounted(
    ledger: Ledger, importers: Iterable[Iterable[Reading]], *, beside_hosts: bool = False
) -> Iterator[Reading]:
    names = set()
    try:
        for reading in chain.from_iterable(importers):
            if isinstance(reading, GpuRecord):
                names.add(reading.name.lower())
            yield reading
    except ArchgenError as error:
        error.place = error.place or ledger.place
        yield error
        return
    ledger.names_read = " ".join(names)
    yield from ledger.leftovers(beside_hosts=beside_hosts)
