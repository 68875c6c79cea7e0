"""`scontrol show node --json` and `sinfo --json`, which before Slurm 23.02 printed the same."""

from collections.abc import Iterable, Iterator
from typing import Any

from archgen._base.errors import ArchgenError, CannotTellError
from archgen._fleet.scan.importers.nested import list_at, text_at, value_at
from archgen._fleet.scan.importers.slurm_gres import Nodes, Site
from archgen._fleet.scan.records import Reading

_HINT = "scan `sinfo -o '%N %G'` instead"


def recognises(document: Any) -> bool:
    return any(isinstance(value_at(document, key), list) for key in ("nodes", "sinfo"))


def read(documents: Iterable[Any], place: str) -> Iterator[Reading]:
    site = Site()
    for document in documents:
        for error in list_at(document, "errors"):
            said = text_at(error, "description") or text_at(error, "error")
            yield CannotTellError(f"Slurm reported an error: {said}", place=place, hint="run it again")
        cluster = text_at(document, "meta", "slurm", "cluster")
        for node in list_at(document, "nodes"):
            gres, features = value_at(node, "gres"), value_at(node, "features")
            nodes = _nodes(value_at(node, "name"), gres, features, place)
            yield from site.gpus(nodes._replace(cpu=text_at(node, "architecture"), cluster=cluster))
        for group in list_at(document, "sinfo"):
            gres, features = value_at(group, "gres", "total"), value_at(group, "features", "total")
            if value_at(group, "nodes", "nodes") != []:  # an empty partition
                nodes = _nodes(value_at(group, "nodes", "nodes"), gres, features, place)
                yield from site.gpus(nodes._replace(cluster=text_at(group, "cluster") or cluster))


def _nodes(hosts: Any, gres: Any, features: Any, place: str) -> Nodes:
    if not hosts or not isinstance(gres, str | list):
        raise ArchgenError("a node has no name or no `gres`, as Slurm's all have", place=place, hint=_HINT)
    return Nodes(_joined(hosts), _joined(gres), place, _joined(features))


def _joined(value: Any) -> str:
    """Slurm's versions differ on what is a list and what is text with commas."""
    return ",".join(map(text_at, value)) if isinstance(value, list) else text_at(value)
