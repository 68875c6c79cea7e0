"""The GPUs of Slurm nodes, from their generic resources (GRES), whichever command listed those."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from archgen._base.errors import ArchgenError, at
from archgen._fleet.hosts import expand
from archgen._fleet.scan.mig import whole_gpus
from archgen._fleet.scan.records import GpuRecord, Reading, known, unnamed
from archgen._fleet.scan.signs import catalogue_words

_GPU = re.compile(r"gpu(?::(?!no_consume)([^:]+))?(?::no_consume)?:([0-9]{1,6})")
_SHARES_A_GPU = re.compile(r"(?:shard|mps)\b|(?!no)\w*gpu|nvidia")


class Nodes(NamedTuple):
    hosts: str
    gres: str
    place: str
    features: str = ""
    cpu: str = ""
    cluster: str = ""


class Site:
    """Remembers what was listed: a node appears once for each of its partitions."""

    def __init__(self) -> None:
        self._listed: set[tuple[str, str]] = set()
        self._cluster_of: dict[str, str] = {}

    def gpus(self, nodes: Nodes) -> Iterator[Reading]:
        for entry, reading in _entries(nodes):
            if not isinstance(reading, GpuRecord):
                yield reading
                continue
            with at(nodes.place):
                hosts = [self._own_name(host, nodes.cluster) for host in expand(nodes.hosts)]
            fresh = [host for host in hosts if (host, entry) not in self._listed]
            self._listed.update((host, entry) for host in fresh)
            yield from (reading._replace(host=host) for host in (fresh if hosts else [""]))

    def _own_name(self, host: str, cluster: str) -> str:
        """Two clusters may each have a node01."""
        return host if self._cluster_of.setdefault(host, cluster) == cluster else f"{host}.{cluster}"


def _entries(nodes: Nodes) -> Iterator[tuple[str, Reading]]:
    entries = re.sub(r"\((?:s|idx):[^()]*\)|gres[:/]", "", known(nodes.gres).lower()).split(",")
    features = [each for each in known(nodes.features).split(",") if re.search("[A-Za-z]", each)]
    # What may be the start of `gpu:` counts, so that a cut entry is noticed.
    gpus = [each for each in entries if each and (each.startswith("gpu:") or "gpu".startswith(each))]
    for entry in gpus:
        match = _GPU.fullmatch(entry)
        if match is None:
            hint = "sinfo cuts long fields without a mark; run `sinfo -o '%N %G'`, with no widths"
            yield entry, ArchgenError(f"'{entry}' looks cut short", place=nodes.place, hint=hint)
            continue
        # A feature may complete a vague type, as `rtx a6000`. With two kinds of GPU, it could mean either.
        fuller = tuple(f"{match[1] or ''} {feature}".strip() for feature in ([] if gpus[1:] else features))
        name = match[1] or "gpu"
        count = whole_gpus(name, int(match[2]))
        yield entry, GpuRecord(name, nodes.place, gpus=count, fuller_names=fuller, cpu=nodes.cpu)

    # A site may call its GPUs by a resource of its own, offer only shares of them, or just mark the node.
    others = [
        re.sub(r":[\d.]+[kmg]?$", "", each) for each in entries if each not in gpus and each[-2:] != ":0"
    ]
    if gpus:
        named = " ".join((*gpus, *features)).lower()
        signs = [each for each in others if any(word not in named for word in catalogue_words(each))]
    else:
        signs = [each for each in others if _SHARES_A_GPU.match(each) or catalogue_words(each)]
        signs += [each for each in features if each.lower() == "gpu" or (catalogue_words(each) and each[2:])]
    for sign in signs[: None if gpus else 1]:
        number = re.search(rf"{re.escape(sign)}:([0-9]{{1,2}})\b", nodes.gres.lower())
        seen = unnamed(sign, nodes.place, "", nodes.cpu)
        yield sign, seen._replace(gpus=int(number[1])) if number and not re.match("shard|mps", sign) else seen
