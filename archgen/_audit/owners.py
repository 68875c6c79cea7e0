"""Which package each file belongs to."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from archgen._audit.evidence import File
from archgen._audit.listings import Listing, root_of
from archgen._catalog.libraries import lasting_name
from archgen._check.siblings import TOOLKIT_MARK
from archgen._model.audit import Package
from archgen._model.location import Location

_PRECEDENCE = ("pip", "conda", "deb", "cached", "dpkg", "status")
_CACHE = re.compile(r"(?:^|/)(?:\.cache|(?:ana|mini)?(?:conda|forge|mamba)\w*/pkgs|var/cache)/")


class Owner(NamedTuple):
    package: Package
    kind: str = ""  # of the listing that names the file; none for a file that no package lists


class Owners:
    def __init__(
        self, listings: Iterable[tuple[Location, Listing]], other_names: Mapping[Location, Sequence[Location]]
    ) -> None:
        self._other_names = other_names
        self._files: dict[Location, Owner] = {}
        self._trees: dict[Location, Owner] = {}
        ordered = sorted(listings, key=lambda each: _PRECEDENCE.index(each[1].kind))
        self.packages = [each.packages[0] for _, each in ordered if each.kind == "pip"]
        versions = {
            package.name: package for _, each in ordered if each.kind == "status" for package in each.packages
        }
        for first, listing in ordered:
            package = listing.packages[0]
            owner = Owner(
                versions.get(package.name, package) if listing.kind == "dpkg" else package, listing.kind
            )
            for location in self._names(first):
                root = root_of(location.path)
                if listing.files is None:
                    self._trees.setdefault(_normal(location.beside(root)), owner)
                for path in listing.files or ():
                    self._files.setdefault(_normal(location.beside(os.path.join(root, path))), owner)

    def of(self, file: File, named: Sequence[str]) -> Owner | None:
        """None for a file that lies only in an installer's cache, from where nothing is run."""
        names = [each for each in self._names(file.location) if not _is_cached(each, named)]
        if not names:
            return None
        # A file inside an archive belongs to whichever package installed that archive.
        holders = (Location(name.parts[:end]) for name in names for end in range(len(name.parts), 0, -1))
        for name in map(_normal, holders):
            if owner := self._files.get(name) or self._around(name):
                return owner
        vendor = file.judgement.vendor
        return Owner(
            Package(vendor.product if vendor else TOOLKIT_MARK.sub("*", lasting_name(names[0].path)))
        )

    def _names(self, location: Location) -> list[Location]:
        return [location, *self._other_names.get(location, ())]

    def _around(self, location: Location) -> Owner | None:
        folder = location.path
        while self._trees and folder != (folder := os.path.dirname(folder)):
            if owner := self._trees.get(_normal(location.beside(folder))):
                return owner
        return None


def _normal(location: Location) -> Location:
    return location.beside(os.path.normpath(location.path))


def _is_cached(location: Location, named: Sequence[str]) -> bool:
    """Below the path that was given: that itself may well be in a cache."""
    top = max((each for each in named if location.file.startswith(each)), key=len, default=location.file)
    below = os.path.basename(top.rstrip("/")).lstrip(".") + location.file[len(top.rstrip("/")) :]
    return any(map(_CACHE.search, (below, *location.parts[1:])))
