"""Device code that a build may use although nvcc did not compile it in this run."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import filterfalse

from archgen._base.errors import ArchgenError
from archgen._model.fleet import Fleet, Gpu
from archgen._model.report import Problem
from archgen._steering import outputs
from archgen._steering.call import Job, is_probe
from archgen._steering.environment import CCACHE_LOG
from archgen._steering.journal import CACHED, Record

_ENDINGS = (".o", ".fatbin")
_CCACHE_HIT = re.compile(r"(?m)^# (.*\.cu)\n(?:\w+\n)*?(?:direct|preprocessed)_cache_hit$")


def cache_hits(journal: str, records: Sequence[Record], since: float, fleet: Fleet) -> Iterator[Record]:
    """The sources that ccache or sccache answered for, judged by the objects written for them `since`."""
    compiled = {source for record in records if record.job != Job.HOST.value for source in record.sources}
    # sccache has each source preprocessed, and after a hit asks no more.
    hits = {source for record in records for source in record.sources} - compiled
    with suppress(OSError), open(os.path.join(journal, CCACHE_LOG), "rb") as file:
        hits.update(filterfalse(is_probe, _CCACHE_HIT.findall(os.fsdecode(file.read()))))
    fresh: dict[str, list[str]] = {}
    for path in _others(records, deep=True) if hits else ():
        with suppress(OSError):
            if os.stat(path).st_mtime >= since:
                fresh.setdefault(_stem(path), []).append(path)
    for source in sorted(hits):
        objects = fresh.get(_stem(source), [])
        reason = "it came from a compiler cache, and its object was not found"
        verdicts = outputs.judge_files(objects, fleet) if objects else outputs.unknown(source, reason, fleet)
        obstacle = "a compiler cache answered, with what an earlier build for this fleet made"
        yield Record(CACHED, (source,), tuple(objects), obstacle=obstacle, state="done", verdicts=verdicts)


def stale_objects(records: Sequence[Record], fleet: Fleet) -> Iterator[tuple[Gpu, Problem]]:
    """What is wrong with the older objects that lie among this run's outputs, or in the current folder."""
    others = _others(records, deep=False)
    with suppress(ArchgenError, OSError):  # another build may be deleting them
        verdicts = outputs.judge_files(others, fleet) if others else ()
        for gpu, verdict in zip(fleet.gpus, verdicts, strict=False):
            yield from ((gpu, problem) for problem in verdict.problems)


def _others(records: Iterable[Record], *, deep: bool) -> list[str]:
    """The objects that no call made. CMake spreads its own about, so its tree is searched whole."""
    made = {path for record in records for path in record.outputs}
    folders = {os.getcwd(), *map(os.path.dirname, made)}
    trees = {_cmake_tree(folder) for folder in folders}
    places = [(folder, deep) for folder in folders] + [(tree, True) for tree in trees if tree]
    return sorted({path for folder, whole in places for path in _objects_in(folder, whole)} - made)


def _cmake_tree(folder: str) -> str | None:
    while not os.path.isfile(os.path.join(folder, "CMakeCache.txt")):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return folder


def _objects_in(top: str, whole: bool) -> Iterator[str]:
    for folder, below, names in os.walk(top):
        paths = (os.path.join(folder, name) for name in names if name.endswith(_ENDINGS))
        yield from (path for path in paths if os.path.isfile(path) and not is_probe(path))
        below[:] = [name for name in below if whole and not name.startswith(".")]


def _stem(path: str) -> str:
    """What `kernel.cu`, `kernel.o` and `kernel.cu.o` have in common."""
    return os.path.basename(path).partition(".")[0]
