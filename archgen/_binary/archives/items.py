"""What every kind of container gives to the walk."""

import re
from collections.abc import Callable
from typing import NamedTuple

from archgen._binary.formats.source import Source

MAX_MEMBER = 64 << 30
MAX_NESTING = 4
SKOPEO_MARK = b"Directory Transport"  # starts the file `version`

_IMAGE_PART = re.compile(
    r"blobs(/.*)?|[0-9a-f]{64}(\.json|\.tar(\.gz)?|/.*)?|sha256:\w+"
    r"|oci-layout|repositories|version|(manifest|index)\.json"
)


class Item(NamedTuple):
    """A file or a link in a container. In a stream, it can be opened only until the next is asked for."""

    path: str
    open: Callable[[], Source] | None = None
    link: str = ""  # where a link leads
    hard: bool = False  # then `link` counts from the container's root, and not from the item's folder


def may_be_an_image_part(path: str) -> bool:
    """Whether a file of this name, in an archive or a folder, may be one of a container image's own."""
    return bool(_IMAGE_PART.fullmatch(path))


def is_conda(name: str) -> bool:
    return name.lower().endswith(".conda")
