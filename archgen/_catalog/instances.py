"""Cloud instance types that have NVIDIA GPUs."""

import re
from functools import lru_cache
from typing import NamedTuple

from archgen._catalog.tables import rows


class Instance(NamedTuple):
    model: str
    cloud: str  # as a Kubernetes providerID names it
    cpu: str
    gpus: int | None  # how many it has, if that is known


@lru_cache(maxsize=4096)
def instance_type(name: str) -> Instance | None:
    """The facts about a type such as `g5.xlarge`, or None if it is not known to have an NVIDIA GPU."""
    name = re.sub(r"[ _]+", "_", name.strip().lower())
    name = re.sub(r"^(standard_|ml\.)", "", name)  # Azure's and SageMaker's prefixes
    for pattern, model, _, cloud, cpu, sizes in rows("instances"):
        if re.fullmatch(pattern, name):
            count = _gpu_count(sizes, re.split("[._-]", name))
            return Instance(model=model, cloud=cloud, cpu=cpu, gpus=count)
    return None


def _gpu_count(sizes: str, words: list[str]) -> int | None:
    """Read a column such as `48xlarge=8 1`: 8 GPUs if the type's name has that word, and otherwise 1."""
    for size in sizes.split():
        word, _, count = size.rpartition("=")
        if count != "-" and (not word or word in words):
            return int(count)
    return None
