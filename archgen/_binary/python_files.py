"""Files of a Python environment that say where its code is, or which compiler it runs. None is ever run."""

import ast
import os
import re
from typing import NamedTuple

from archgen._binary.formats.source import Source
from archgen._model.location import Location
from archgen._model.versions import Capability

_MAX_SIZE = 4 << 20
_TRITONS_BACKEND = "triton/backends/nvidia/compiler.py"
# The modules that setuptools, scikit-build-core, meson-python and the `editables` library install.
_EDITABLE_HOOK = re.compile(r"(?:^|[/\\])_[\w.]*editable[\w.]*\.py$")
_GET_PTXAS = re.compile(r"(?ms)^def get_ptxas\(.*?(?=^\S)")
_THRESHOLD = re.compile(r"\barch (?:>=|<) (\d{2,3})\b")


class ImportPaths(NamedTuple):
    """What a .pth file, an egg link or an editable install's hook makes importable."""

    location: Location
    paths: tuple[str, ...]  # as they are written: absolute, or relative to the file's folder


class PtxasChoice(NamedTuple):
    """Triton runs `ptxas-blackwell` from some capability up, and `ptxas` below it, whatever the driver."""

    location: Location
    blackwell_from: Capability | None  # None if its source is not understood

    def name_for(self, capability: Capability) -> str | None:
        if self.blackwell_from is None:
            return None
        return "ptxas-blackwell" if capability >= self.blackwell_from else "ptxas"


def _names_import_folders(path: str) -> bool:
    return path.endswith((".pth", ".egg-link")) or ("editable" in path and bool(_EDITABLE_HOOK.search(path)))


def is_telling(path: str) -> bool:
    """Whether a file is one of those that `read_python_file` reads."""
    return _names_import_folders(path) or path.endswith(_TRITONS_BACKEND)


def read_python_file(location: Location, source: Source) -> ImportPaths | PtxasChoice | None:
    if source.size > _MAX_SIZE:
        return None  # PyTorch's checkpoints are called .pth too
    text = source.peek(0, source.size).decode("utf-8-sig", "surrogateescape")
    if location.path.endswith(_TRITONS_BACKEND):
        return PtxasChoice(location, _blackwell_threshold(text))
    if "\0" in text:
        return None
    if location.path.endswith(".py"):
        return ImportPaths(location, _paths_in_a_hook(text))
    lines = [line.rstrip() for line in text.splitlines()]
    if location.path.endswith(".egg-link"):
        del lines[1:]  # the second line says where setup.py is
    paths = [line for line in lines if line and not line.startswith(("#", "import ", "import\t"))]
    return ImportPaths(location, tuple(paths))


def _paths_in_a_hook(text: str) -> tuple[str, ...]:
    """Each tool writes its own hook, and all of them hold their folders and modules as string literals."""
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError):
        return ()
    literals = [
        node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    paths = []
    for literal in literals:
        folder, name = os.path.split(literal)
        if not os.path.isabs(literal) or not name or "\0" in literal:
            continue
        if name == "__init__.py":
            paths.append(folder)
        elif not name.endswith((".py", ".pyi")):
            paths.append(literal)
    return tuple(dict.fromkeys(paths))


def _blackwell_threshold(source_text: str) -> Capability | None:
    function = _GET_PTXAS.search(source_text)
    numbers = _THRESHOLD.findall(function[0]) if function else []
    return Capability(*divmod(int(numbers[0]), 10)) if len(numbers) == 1 else None
