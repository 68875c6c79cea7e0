"""Signs that a file holds device code which the scan did not find."""

from collections.abc import Iterator

from archgen._binary.formats.fatbin import Container
from archgen._binary.formats.layout import LTO_ASSEMBLY, Layout, Section
from archgen._binary.formats.source import Source


def missed_code(layout: Layout, containers: list[Container]) -> Iterator[str]:
    yield from _unexplained(layout.source, layout.fatbin_sections, containers)
    missing = sum(1 for _ in layout.wrappers()) - len(containers)
    if missing > 0:
        yield f"of the fat binaries that it registers, {missing} cannot be found"
    if not containers and any(section.name.startswith(LTO_ASSEMBLY) for section in layout.sections):
        yield "compiled with -flto, which hides device code until it is linked"


def _unexplained(source: Source, sections: list[Section], containers: list[Container]) -> Iterator[str]:
    """A fat binary section holds containers and zeros. Anything else is code that was not judged."""
    position = index = 0
    for section in sections:
        position, end = max(position, section.offset), section.offset + section.size
        while position < end:
            while index < len(containers) and containers[index].offset < position:
                index += 1
            following = containers[index] if index < len(containers) else Container(end, 0, ())
            gap_end = min(following.offset, end)
            if not source.is_zeros(position, gap_end):
                yield f"the bytes after {position:#x} should be a fat binary, and are not"
            position = following.offset + following.size if following.offset < end else end
