"""Find device code anywhere in a file: fat binaries by their headers, and PTX that is kept as text."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from archgen._binary.formats import fatbin
from archgen._binary.formats.fatbin import Container
from archgen._binary.formats.source import DamageError, Source
from archgen._catalog.toolkits import release_of_ptx
from archgen._model import ptx
from archgen._model.code import Image

_PTX_MARK = b".address_size 64"  # the longest text that every module has, and so the quickest to search for
_PTX_HEAD = re.compile(rb"\.version[ \t]+\d+\.\d+\s+\.target[ \t]+sm_\d+[\w, \t]*\s+\Z")
_PTX_HEAD_SIZE = 256
_NOT_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_LONGEST_STEP = 1 << 18


class Scan(NamedTuple):
    containers: list[Container]
    texts: list[Container]
    damage: list[str]


def scan(source: Source, spans: Iterable[tuple[int, int]], finish: Callable[[Container], Container]) -> Scan:
    """Moves only forwards, as a zip stream wants; `finish` sees each container while it is still at hand."""
    containers, damage, marks = list[Container](), list[str](), set[int]()
    position = 0
    for first, end in spans:
        position = max(position, first)
        while (start := _next_magic(source, position, end, marks)) is not None:
            position = start + fatbin.HEADER.size
            try:
                if container := fatbin.container_at(source, start):
                    position = start + container.size
                    containers.append(finish(container))
            except DamageError as error:
                damage.append(error.fact)
    return Scan(containers, list(_ptx_modules(source, sorted(marks))), damage)


def ptx_image(text: bytes) -> Image | None:
    target, isa = ptx.target_of(text), ptx.isa_of(text)
    return Image(target, release_of_ptx(*isa)) if target and isa else None


def _next_magic(source: Source, position: int, end: int, marks: set[int]) -> int | None:
    """On the way there it notes each mark of PTX text."""
    step = 256  # the next container usually follows at once
    while position < end:
        chunk = source.peek(position, min(step, end - position) + len(_PTX_MARK))
        found = chunk.find(fatbin.MAGIC)
        before = len(chunk) if found < 0 else found
        mark = -1
        while (mark := chunk.find(_PTX_MARK, mark + 1, before)) >= 0:
            marks.add(position + mark)
        if found >= 0:
            return position + found if position + found + fatbin.HEADER.size <= source.size else None
        position += step
        step = min(step * 4, _LONGEST_STEP)
    return None


def _ptx_modules(source: Source, marks: list[int]) -> Iterator[Container]:
    """Only whole modules: compilers hold templates and fragments, which nobody loads."""
    heads = []
    for mark in marks:
        before = max(0, mark - _PTX_HEAD_SIZE)
        head = _PTX_HEAD.search(source.read(before, mark - before))
        if head and (image := ptx_image(head[0])):
            heads.append((before + head.start(), image))
    # Rust ends a string with no NUL, so the next module may follow at once.
    for (start, image), (limit, _) in pairwise([*heads, (source.size, None)]):
        if image and (end := _end_of_module(source, start, limit)):
            yield fatbin.bare_container(image, start, end - start)


def _end_of_module(source: Source, start: int, limit: int) -> int | None:
    """Just past the last closing brace of the text, if a kernel comes before it."""
    position, tail = start, b""
    first_kernel, last_brace = None, start
    for chunk in source.chunks(start, limit, 1 << 16):
        stop = _NOT_TEXT.search(chunk)
        text = chunk[: stop.start()] if stop else chunk
        if first_kernel is None and (at := (tail + text).find(b".entry")) >= 0:
            first_kernel = position - len(tail) + at
        if (at := text.rfind(b"}")) >= 0:
            last_brace = position + at
        if stop:
            break
        position, tail = position + len(chunk), chunk[-8:]
    return last_brace + 1 if first_kernel is not None and first_kernel < last_brace else None
