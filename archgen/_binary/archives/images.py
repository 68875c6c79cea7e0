"""Container images: `docker save` files, OCI archives and layouts, and skopeo's `dir:` folders."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from archgen._binary.archives import tars
from archgen._binary.archives.items import MAX_NESTING, SKOPEO_MARK, Item
from archgen._binary.formats.source import DamageError, Source

Blobs = Callable[[str], Source | None]  # a file of the archive or layout, by its path

_MAX_DOCUMENT = 16 << 20
_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_CPUS = {"amd64": "x86_64", "arm64": "aarch64"}


class ContainerImage(NamedTuple):
    label: str
    cpu: str | None
    environment: dict[str, str]
    layers: list[Source]  # the lowest first


def images_in(blobs: Blobs) -> list[ContainerImage]:
    """None at all, if this is some other archive."""
    try:
        if (saved := _docker_manifest(blobs)) is not None:
            found = [_image(blobs, each["Config"], each["Layers"], each.get("RepoTags")) for each in saved]
        elif blobs("oci-layout"):
            found = list(_indexed(blobs, _document(blobs, "index.json"), 0))
        elif (version := blobs("version")) and version.peek(0, len(SKOPEO_MARK)) == SKOPEO_MARK:
            manifest = _document(blobs, "manifest.json")
            names = [each["digest"].partition(":")[2] for each in (manifest["config"], *manifest["layers"])]
            found = [_image(blobs, names[0], names[1:], None)]
        else:
            return []
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise DamageError(f"its image manifest is not understood ({error!r})") from None
    if not found:
        raise DamageError("its index names no image that is there")
    return found


def visible_items(image: ContainerImage) -> Iterator[Item]:
    """The files that a container would see. The top layer comes first, so nothing deleted is ever read."""
    hidden, emptied, folders = set[str](), set[str](), set[str]()

    def is_visible(path: str) -> bool:
        above = (path[: slash.start()] for slash in re.finditer("/", path))
        covered = "" in emptied or any(each in hidden or each in emptied for each in above)
        return not (covered or path in hidden or path in folders)

    for layer in reversed(image.layers):
        hides, empties, makes = set[str](), set[str](), set[str]()
        orphans: dict[str, str] = {}  # files that only a hard link keeps alive, and that link's name
        for item in tars.items(layer, may_lack_end=True):
            folder, name = posixpath.split(item.path)
            if name == _OPAQUE:
                empties.add(folder)
            elif name.startswith(_WHITEOUT):
                hides.add(posixpath.join(folder, name.removeprefix(_WHITEOUT)))
            elif not (item.open or item.link):
                makes.add(item.path)
            else:
                hides.add(item.path)
                if is_visible(item.path) and item.hard and not is_visible(item.link):
                    first_name = orphans.setdefault(item.link, item.path)
                    if first_name != item.path:
                        yield item._replace(link=first_name)
                elif is_visible(item.path):
                    yield item
        if orphans:
            again = tars.items(layer, may_lack_end=True)
            yield from (item._replace(path=orphans[item.path]) for item in again if item.path in orphans)
        hidden |= hides
        emptied |= empties
        folders |= makes


def _docker_manifest(blobs: Blobs) -> list[Any] | None:
    try:
        manifest = _document(blobs, "manifest.json") if blobs("manifest.json") else None
    except DamageError:
        return None  # many things that are not images have a file of that name
    is_docker = isinstance(manifest, list) and all(
        isinstance(each, dict) and "Layers" in each for each in manifest
    )
    return manifest if is_docker and manifest else None


def _indexed(blobs: Blobs, index: Any, depth: int) -> Iterator[ContainerImage]:
    if depth >= MAX_NESTING:
        raise DamageError(f"its indexes are nested deeper than the limit of {MAX_NESTING}")
    for path, entry in {_blob_path(each): each for each in index["manifests"]}.items():
        # An attestation is no image, and an index also names the platforms that were not pulled.
        if entry.get("platform", {}).get("architecture") == "unknown" or (depth and not blobs(path)):
            continue
        manifest = _document(blobs, path)
        if "manifests" in manifest:
            yield from _indexed(blobs, manifest, depth + 1)
        else:
            name = entry.get("annotations", {}).get("org.opencontainers.image.ref.name")
            layers = list(map(_blob_path, manifest["layers"]))
            yield _image(blobs, _blob_path(manifest["config"]), layers, name and [name])


def _image(blobs: Blobs, configuration: str, layers: list[str], names: list[str] | None) -> ContainerImage:
    settings = _document(blobs, configuration)
    machine = str(settings.get("architecture") or "")
    variables = (each.partition("=") for each in (settings.get("config") or {}).get("Env") or ())
    return ContainerImage(
        " ".join(filter(None, (str(names[0]) if names else "", machine))),
        _CPUS.get(machine, machine or None),
        {name: value for name, _, value in variables},
        [_blob(blobs, layer) for layer in layers or ()],
    )


def _blob_path(descriptor: Any) -> str:
    return "blobs/" + str(descriptor["digest"]).replace(":", "/")


def _blob(blobs: Blobs, path: str) -> Source:
    if source := blobs(path):
        return source
    raise DamageError(f"the image lacks {path}")


def _document(blobs: Blobs, path: str) -> Any:
    source = _blob(blobs, path)
    try:
        return json.loads(source.peek(0, _MAX_DOCUMENT))
    except (ValueError, RecursionError):
        raise DamageError(f"{path} is not JSON") from None
