"""What a file's name promises, and the names that the walk makes up."""

import posixpath
import re

from archgen._binary.formats.source import Source
from archgen._model.location import Location

_BINARY_NAME = re.compile(r"(?i)\.(so(\.\d+)*|a|o|dll|pyd|cubin|fatbin)$")
_PACKAGE_NAME = re.compile(
    r"(?i)\.(whl|zip|egg|jar|nupkg|pt2|pyz|pex|conda|tar(\.\w{1,4})?|tgz|tbz2?|txz|tlz|tzst|deb|rpm|sif|sqsh|7z)$"
)
# Named like a library, and soundly something else: Mach-O, WebAssembly, raw LTO-IR, a linker script
_HARMLESS = re.compile(rb"\A(\xcf\xfa\xed\xfe|\xca\xfe\xba\xbe|\0asm|\xedCN\x7f)|\b(INPUT|GROUP) ?\(")
_IMAGE_NAME = re.compile(r"\d+: [^\n]*")


def looks_like_a_binary(name: str) -> bool:
    return bool(_BINARY_NAME.search(name))


def looks_important(name: str) -> bool:
    return looks_like_a_binary(name) or bool(_PACKAGE_NAME.search(name))


def should_be_readable(name: str, source: Source, named: bool) -> bool:
    """For a file of no known format: whether that is damage."""
    if posixpath.basename(name).startswith("._"):  # macOS keeps a file's attributes under such a name
        return named
    if named or looks_important(name):
        return not _HARMLESS.search(source.peek(0, 1024))
    # These endings have other uses too, so only a blank or cut file is suspect.
    return name.lower().endswith((".lib", ".obj", ".exe")) and source.peek(0, 2) in (b"MZ", b"\0\0", b"")


def image_name(number: int, label: str) -> str:
    """The part of a location that stands for one of several images in an archive or a folder."""
    return f"{number}: {label}"


def image_name_in(location: Location) -> str | None:
    """Which of several images a location is in."""
    return next((part for part in location.parts[1:] if _IMAGE_NAME.fullmatch(part)), None)
