"""Which package each file belongs to."""

import os
from collections.abc import Iterable, Mapping, Sequence

from archgen._binary.listings import KINDS, Listing, root_of
from archgen._model.facts import Owner
from archgen._model.location import Location


class Owners:
    def __init__(
        self, listings: Iterable[Listing], other_names: Mapping[Location, Sequence[Location]]
    ) -> None:
        self._by_file: dict[Location, Owner] = {}
        self._by_folder: dict[Location, Owner] = {}
        listings = sorted(listings, key=lambda listing: KINDS.index(listing.kind))
        # dpkg keeps a package's files in one place, and its version in another.
        versioned = {
            package.name: package
            for listing in listings
            if listing.kind == "dpkg_status"
            for package in listing.packages
        }
        for listing in listings:
            package = listing.packages[0]
            if listing.kind == "dpkg":
                package = versioned.get(package.name, package)
            for location in (listing.location, *other_names.get(listing.location, ())):
                self._add(location, listing.files, Owner(package, listing.kind))

    def of(self, names: Iterable[Location]) -> Owner | None:
        """The package that lists a file under any of its names, or that installed an archive around it."""
        for name in names:
            for depth in range(len(name.parts), 0, -1):
                location = _normalized(Location(name.parts[:depth]))
                if owner := self._by_file.get(location) or self._of_a_folder_above(location):
                    return owner
        return None

    def _add(self, listing: Location, files: tuple[str, ...] | None, owner: Owner) -> None:
        root = root_of(listing.path)
        if files is None:
            self._by_folder.setdefault(_normalized(listing.beside(root)), owner)
        for path in files or ():
            self._by_file.setdefault(_normalized(listing.beside(os.path.join(root, path))), owner)

    def _of_a_folder_above(self, location: Location) -> Owner | None:
        path = location.path
        while self._by_folder and (folder := os.path.dirname(path)) != path:
            if owner := self._by_folder.get(_normalized(location.beside(folder))):
                return owner
            path = folder
        return None


def _normalized(location: Location) -> Location:
    return location.beside(os.path.normpath(location.path))
