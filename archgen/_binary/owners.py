"""Which package each file belongs to."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple

from archgen._binary.listings import KINDS, Listing, root_of
from archgen._model.facts import Owner
from archgen._model.location import Location


class _Claim(NamedTuple):
    """One package lists a file."""

    owner: Owner
    size: int | None


class Owners:
    def __init__(
        self, listings: Iterable[Listing], other_names: Mapping[Location, Sequence[Location]]
    ) -> None:
        self._claims: dict[Location, list[_Claim]] = {}
        self._by_folder: dict[Location, Owner] = {}
        listings = sorted(listings, key=lambda listing: KINDS.index(listing.kind))
        # dpkg keeps a package's files in one place, and its version in another.
        versioned = {
            (listing.location.parts[:-1], package.name): package
            for listing in listings
            if listing.kind == "dpkg_status"
            for package in listing.packages
        }
        for listing in listings:
            package = listing.packages[0]
            if listing.kind == "dpkg":
                package = versioned.get((listing.location.parts[:-1], package.name), package)
            for location in (listing.location, *other_names.get(listing.location, ())):
                self._add(listing._replace(location=location), Owner(package, listing.kind))

    def of(self, names: Iterable[Location], size: int | None = None) -> Owner | None:
        """The package that lists a file under any of its names, or that installed an archive around it.

        Where one package has overwritten another's file, its size tells whose it is now.
        """
        for name in names:
            for depth in range(len(name.parts), 0, -1):
                location = normalized(Location(name.parts[:depth]))
                if claims := self._claims.get(location):
                    matching = [claim for claim in claims if claim.size == size]
                    return (matching or claims)[0].owner
                if owner := self._of_a_folder_above(location):
                    return owner
        return None

    def installers_of(self, location: Location) -> set[str]:
        return {claim.owner.installer for claim in self._claims.get(normalized(location), ())}

    def add_folder(self, folder: Location, owner: Owner) -> None:
        """Give a package all the files under a folder that no listing names."""
        self._by_folder.setdefault(normalized(folder), owner)

    def _add(self, listing: Listing, owner: Owner) -> None:
        if listing.files is None:
            self.add_folder(listing.location.beside(root_of(listing.location.path)), owner)
        for path in listing.files or ():
            size = listing.libraries[path].size if path in listing.libraries else None
            self._claims.setdefault(normalized(listing.location_of(path)), []).append(_Claim(owner, size))

    def _of_a_folder_above(self, location: Location) -> Owner | None:
        if not self._by_folder:
            return None
        # An editable install names a lone module by its path without the ending.
        folder, name = os.path.split(location.path)
        module = PurePath(folder, name.partition(".")[0])
        for path in (module, *module.parents):
            if owner := self._by_folder.get(normalized(location.beside(str(path)))):
                return owner
        return None


def normalized(location: Location) -> Location:
    """One spelling for a location, by which two listings can be compared."""
    if len(location.parts) == 1:
        return Location.of(os.path.abspath(location.path))
    return location.beside(os.path.normpath(location.path.lstrip("/")))
