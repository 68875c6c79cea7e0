"""Where a file is, through any containers around it."""

from typing import NamedTuple


class Location(NamedTuple):
    """A path on disk, then a path inside each container in turn. It prints as `a.whl!pkg/libk.so`."""

    parts: tuple[str, ...]

    @classmethod
    def of(cls, path: str) -> "Location":
        """The location of a file on disk."""
        return cls((path,))

    def inside(self, path: str) -> "Location":
        """The location of `path` inside the container that is at this location."""
        return Location((*self.parts, path))

    def beside(self, path: str) -> "Location":
        """The location of another path in the same container."""
        return Location((*self.parts[:-1], path))

    @property
    def file(self) -> str:
        """The path of the outermost file, which is on disk."""
        return self.parts[0]

    @property
    def path(self) -> str:
        """The path inside the innermost container, or on disk if there is no container."""
        return self.parts[-1]

    def __str__(self) -> str:
        return "!".join(self.parts)
