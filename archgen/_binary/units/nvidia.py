"""Whether a file is one of NVIDIA's libraries. Its name says which it may be, and its exports settle it."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from archgen._catalog.libraries import nvidia_library_named
from archgen._model.facts import NvidiaLibrary


class Identified(NamedTuple):
    library: NvidiaLibrary
    evidence: str


def library_claimed_by(own_name: str, path: str) -> NvidiaLibrary | None:
    return nvidia_library_named(own_name) or nvidia_library_named(path)


def identified_by_exports(own_name: str, path: str, exports: Iterable[str]) -> Identified | None:
    """`exports` is read only if the file has one of NVIDIA's names."""
    library = library_claimed_by(own_name, path)
    if library is None:
        return None
    is_of_the_product = re.compile(library.export_prefix).match
    for name in exports:
        if is_of_the_product(name):
            return Identified(library, f"it exports {name}")
        if name == own_name:
            return Identified(library, f"its symbols have the version {name}")
    return None
