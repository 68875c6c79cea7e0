"""The format of the data files: tab-separated rows, and comments that start with `#`."""

import os
from functools import cache

DATA = os.path.join(os.path.dirname(__file__), "data")


@cache
def rows(name: str) -> list[list[str]]:
    """The rows of `data/NAME.tsv`, each as a list of its columns."""
    with open(os.path.join(DATA, f"{name}.tsv"), encoding="utf-8") as file:
        return [line.split("\t") for line in file.read().splitlines() if line and line[0] != "#"]
