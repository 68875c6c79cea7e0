"""Open any container: its items, or the images that it holds."""

import os
import posixpath
from collections.abc import Iterator
from functools import partial

from archgen._binary.archives import ar, tars
from archgen._binary.archives.folders import resolve
from archgen._binary.archives.images import Blobs, ContainerImage, images_in
from archgen._binary.archives.items import Item, is_conda, may_be_an_image_part
from archgen._binary.archives.spool import Spool, as_damage, chunks_of, decompressing
from archgen._binary.archives.zips import Archive
from archgen._binary.formats.sniff import COMPRESSED, HEAD, Form, sniff
from archgen._binary.formats.source import BytesSource, DamageError, FileSource, Source

_MOST_IMAGE_FILES = 100_000


def form_within(source: Source, form: Form) -> Form | None:
    """What a compressed file holds."""
    with as_damage("its compressed data is cut short or corrupt"):
        return sniff(BytesSource(decompressing(source, form).read(HEAD)), "")


def images_of_layout(folder: str) -> list[ContainerImage]:
    def blob(path: str) -> Source | None:
        inside = os.path.join(folder, posixpath.normpath(f"/{path}").lstrip("/"))
        return FileSource(inside) if os.path.isfile(inside) else None

    return images_in(blob)


def images_of_tar(source: Source, form: Form) -> tuple[list[ContainerImage], Iterator[Item]]:
    """And what else the file holds beside them."""
    if form in COMPRESSED:  # the manifest comes last, so an image is first unpacked into one temporary file
        first = next((item.path for item in tars.items(source) if item.path), "")
        if not may_be_an_image_part(first):
            return [], iter(())
        source = Spool(chunks_of(decompressing(source, form)))
    others = (item for item in tars.items(source) if not may_be_an_image_part(item.path))
    return images_in(_blobs(source)), others


def items_of(source: Source, form: Form, name: str) -> Iterator[Item]:
    if form is Form.DEB:
        return _deb_items(source)
    if form is Form.ZIP:
        archive = Archive(source)
        return _conda_items(archive) if is_conda(name) else archive.items()
    if form is Form.TAR or form_within(source, form) is Form.TAR:
        return _tar_items(source)
    inner_name = posixpath.splitext(posixpath.basename(name))[0]
    return iter([Item(inner_name, lambda: Spool(chunks_of(decompressing(source, form))))])


def _blobs(source: Source) -> Blobs:
    """`docker save` links a layer that two images share."""
    found: dict[str, Item] = {}
    try:
        for item in tars.items(source):
            if may_be_an_image_part(item.path) and len(found) < _MOST_IMAGE_FILES:
                found[item.path] = item
    except DamageError:
        if "manifest.json" in found or "oci-layout" in found:
            raise

    def link_at(path: str) -> str | None:
        item = found.get(path)
        return ("/" * item.hard + item.link) if item and item.link else None

    def blob(path: str) -> Source | None:
        item = found.get(resolve(path, link_at))
        return item.open() if item and item.open else None

    return blob


def _tar_items(source: Source) -> Iterator[Item]:
    for item in tars.items(source):
        if item.path == "oci-layout":
            raise DamageError("it holds a container image after other files; decompress it first")
        yield item


def _deb_items(source: Source) -> Iterator[Item]:
    """As `dpkg-deb --raw-extract` lays them out."""
    has_data = False
    for name, member in ar.members(source):
        if isinstance(member, Source) and name.startswith("control.tar"):
            control = (item for item in tars.items(member) if item.path == "control")
            yield from (item._replace(path="DEBIAN/control") for item in control)
        elif isinstance(member, Source) and name.startswith("data.tar"):
            has_data = True
            yield from tars.items(member)
    if not has_data:
        raise DamageError("cut short: it has no data.tar")


def _conda_items(archive: Archive) -> Iterator[Item]:
    parts = {each.filename.partition("-")[0]: partial(archive.open, each) for each in archive.members}
    if "pkg" not in parts:
        raise DamageError("it has no pkg-*.tar.zst, so it is not a conda package")
    if "info" in parts:
        yield from (item for item in tars.items(parts["info"]()) if item.path == "info/index.json")
    files = parts["pkg"]()
    yield from tars.items(files)
    files.verify()
