"""Signs that a file holds device code which the scan did not find."""

from collections.abc import Iterator

from archgen._binary.formats.fatbin import Container
from archgen._binary.formats.layout import LTO_ASSEMBLY, Layout, Section
from archgen._binary.formats.source import Source


def missed_code(layout: Layout, containers: list[Container]) -> Iterator[str]:
    """Yield a message for each sign that `containers`, in order of offset, are not all of a file's code."""
    yield from _unexplained_bytes(layout.source, layout.fatbin_sections, containers)
    missing = sum(1 for _ in layout.wrappers()) - len(containers)
    if missing > 0:
        yield f"of the fat binaries that it registers, {missing} cannot be found"
    if not containers and any(section.name.startswith(LTO_ASSEMBLY) for section in layout.sections):
        yield "it was compiled with -flto, which hides device code until it is linked"


def _unexplained_bytes(source: Source, sections: list[Section], containers: list[Container]) -> Iterator[str]:
    """A fat binary section holds containers and zeros. Anything else is code that was not judged."""
    position = 0
    index = 0
    for section in sections:
        position = max(position, section.offset)
        end = section.offset + section.size
        while position < end:
            while index < len(containers) and containers[index].offset < position:
                index += 1
            if index < len(containers) and containers[index].offset < end:
                gap_end = containers[index].offset
                next_position = gap_end + containers[index].size
            else:
                gap_end = next_position = end
            if not source.is_zeros(position, gap_end):
                yield f"the bytes after {position:#x} should be a fat binary, and are not"
            position = next_position
