"""Find the listings that may name an installed file, starting from the file and not from an environment."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from archgen._binary.formats.source import FileSource
from archgen._binary.listings import Listing, read_listing
from archgen._model.location import Location

_LISTING_PATTERNS = ("*.dist-info/RECORD", "conda-meta/*.json", "var/lib/dpkg/info/*.list")
_DPKG_STATUS = "var/lib/dpkg/status"


def listings_that_mention(paths: Collection[str]) -> list[Listing]:
    """The listings of pip, conda and dpkg, in any folder above these files, that hold one of their names."""
    names = {os.fsencode(os.path.basename(path)) for path in paths}
    folders = dict.fromkeys(folder for path in paths for folder in Path(path).parents)
    listings = []
    for folder in folders:
        for listing_path in _listing_paths(folder, names):
            if listing := read_listing(Location.of(str(listing_path)), FileSource(str(listing_path))):
                listings.append(listing)
    return listings


def _listing_paths(folder: Path, names: Collection[bytes]) -> Iterator[Path]:
    has_dpkg_list = False
    for pattern in _LISTING_PATTERNS:
        for path in sorted(folder.glob(pattern)):
            # An environment has hundreds of listings, and a search is far quicker than parsing them.
            with suppress(OSError):
                text = path.read_bytes()
                if any(name in text for name in names):
                    has_dpkg_list = has_dpkg_list or path.suffix == ".list"
                    yield path
    if has_dpkg_list and (folder / _DPKG_STATUS).is_file():
        yield folder / _DPKG_STATUS  # it holds the packages' versions
