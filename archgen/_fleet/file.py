"""Read a fleet file, format 1."""

import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from yaml import MappingNode, Node, ScalarNode

from archgen._base.errors import ArchgenError, at, did_you_mean
from archgen._base.text import read_text
from archgen._base.yaml_nodes import Document, is_blank, without_title
from archgen._catalog.gpus import find, host_cpu
from archgen._fleet.counts import Counted, parse_count
from archgen._fleet.hosts import count_hosts
from archgen._fleet.names import Names
from archgen._model.fleet import Fleet, Gpu, Policy, amended, parse_cpu
from archgen._model.versions import Driver, capability_in, parse_capability, parse_driver, parse_release

FORMAT_VERSION = "1"
MAX_MIB = 16
FILE_KEYS = ("version", "driver", "cpu", "gpus", "aliases", "policy")
ROW_KEYS = ("name", "capability", "count", "hosts", "driver", "cuda_compat", "cpu")

_EXAMPLE = "list them, as `gpus: [T4, A100]`, or let `archgen scan` write the file"
_T = TypeVar("_T")


class Settings(NamedTuple):
    """All that a fleet file says besides its rows."""

    policy: dict[str, str]
    aliases: dict[str, str]
    driver: Driver | None = None
    cpu: str | None = None


def load_fleet(path: str) -> Fleet:
    document, fields = _open(read_text(path, MAX_MIB), path)
    settings = _settings(document, fields)
    if "gpus" not in fields or not document.items(fields["gpus"]):
        place = document.place(fields["gpus"]) if "gpus" in fields else path
        raise ArchgenError("the fleet has no GPUs", place=place, hint=_EXAMPLE)
    names, warnings = Names(settings.aliases), list[str]()
    rows = _rows(document, fields["gpus"])
    gpus = tuple(gpu for row in rows for gpu in _gpus(document, row, names, settings, warnings))
    return Fleet(gpus, amended(Policy(), settings.policy), path, tuple(warnings))


def settings_in(text: str, path: str) -> Settings:
    """Of a file whose rows are about to be replaced, and so may be missing or wrong."""
    return _settings(*_open(text, path))


def is_fleet_file(path: str) -> bool:
    """Even one with a mistake in it: it is still somebody's work."""
    text = ""
    try:
        text = read_text(path, MAX_MIB) if os.path.isfile(path) else ""
        has_key = re.search(r"(?i)(?:gpus|aliases|policy)\W? *:", text)
        root = Document(without_title(text, FILE_KEYS), path).root if has_key else None
    except ArchgenError:
        return bool(re.search(r"(?im)^gpus *:\s*(?:#.*\n\s*)*[-\[]", text))
    keys = {str(key.value).lower() for key, _ in root.value} if isinstance(root, MappingNode) else set()
    # A report's JSON has `gpus` too, among keys that are nothing like a fleet file's.
    return bool(keys & {"gpus", "aliases", "policy"}) and all(did_you_mean(key, FILE_KEYS) for key in keys)


def _open(text: str, path: str) -> tuple[Document, dict[str, Node]]:
    document = Document(without_title(text, FILE_KEYS), path)
    root = document.root
    if root is None or is_blank(root):
        return document, {}
    if not isinstance(root, MappingNode):
        raise document.error(root, "this is not a fleet file, which has GPUs under `gpus:`", _EXAMPLE)
    # The version first: a later format's keys would otherwise be reported as typing errors.
    for key, value in document.fields(root, "the fleet file", None).items():
        if key.lower() == "version" and document.text(value, key) not in (
            FORMAT_VERSION,
            f"{FORMAT_VERSION}.0",
        ):
            hint = f"this archgen reads format {FORMAT_VERSION}; upgrade it, or correct the line"
            raise document.error(value, f"unknown format version '{value.value}'", hint)
    return document, document.fields(root, "the fleet file", FILE_KEYS)


def _settings(document: Document, fields: dict[str, Node]) -> Settings:
    driver, cpu = (
        _parsed(document, fields, "driver", parse_driver),
        _parsed(document, fields, "cpu", parse_cpu),
    )
    settings = Settings({}, {}, driver, cpu)
    if "policy" in fields:
        for key, node in document.fields(fields["policy"], "policy", Policy._fields).items():
            settings.policy[key] = document.text(node, key)
            with at(document.place(node)):
                amended(Policy(), settings.policy)
    if "aliases" in fields:
        for alias, node in document.fields(fields["aliases"], "aliases", None).items():
            settings.aliases[alias] = document.text(node, "an alias")
    return settings


def _rows(document: Document, node: Node) -> Iterator[Node]:
    for row in document.items(node):
        for key, _ in row.value if isinstance(row, MappingNode) else ():
            if isinstance(key, ScalarNode) and key.value not in ROW_KEYS and find(key.value):
                hint = f"write a row as `- {{name: {key.value}, count: 4}}`"
                raise document.error(key, f"'{key.value}' is a GPU, where a key should be", hint)
        yield row


def _gpus(
    document: Document, row: Node, names: Names, defaults: Settings, warnings: list[str]
) -> Iterator[Gpu]:
    """One, unless the row reads `2x T4, 1x V100`."""
    is_name = isinstance(row, ScalarNode)
    fields = {"name": row} if is_name else document.fields(row, "a GPU row", ROW_KEYS)
    text, stated = (
        _parsed(document, fields, "name", str),
        _parsed(document, fields, "capability", parse_capability),
    )
    count, cpu = _parsed(document, fields, "count", parse_count), _parsed(document, fields, "cpu", parse_cpu)
    hosts = _hosts(document, fields["hosts"]) if "hosts" in fields else ()
    driver = _parsed(document, fields, "driver", parse_driver) or defaults.driver
    cuda_compat = _parsed(document, fields, "cuda_compat", parse_release)
    with at(document.place(fields.get("name", row))):
        if not (text or stated):
            raise ArchgenError("this row names no GPU", hint="give it a `name` or a `capability`")
        # Beside a capability, a name is only a label.
        for name, typed in names.in_row(text, _EXAMPLE) if text and not stated else [Counted(text or "")]:
            if typed is not None and count is not None:
                raise ArchgenError(f"'{text}' has a count, and the row another", hint="keep one of them")
            capability = stated or names.identify(name).capability
            if warning := names.contradiction(name, stated) if stated else names.doubt(name):
                warnings.append(f"{document.place(row)}: {warning}")
            yield Gpu(
                name if name and capability_in(name) != capability else str(capability),
                capability,
                next(number for number in (typed, count, 1) if number is not None),
                hosts,
                driver,
                cuda_compat,
                document.place(row),
                cpu or host_cpu(names.find(name), capability) or defaults.cpu,
            )


def _hosts(document: Document, node: Node) -> tuple[str, ...]:
    ranges = tuple(document.text(member, "a host") for member in document.items(node))
    with at(document.place(node)):
        count_hosts(",".join(ranges))
    return ranges


def _parsed(document: Document, fields: dict[str, Node], key: str, parse: Callable[[str], _T]) -> _T | None:
    if key not in fields:
        return None
    with at(document.place(fields[key])):
        return parse(document.text(fields[key], key))
