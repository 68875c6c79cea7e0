"""Container images: `docker save` files, OCI archives and layouts, and skopeo's `dir:` folders."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from archgen._binary.archives import tars
from archgen._binary.archives.items import MAX_NESTING, SKOPEO_MARK, Item
from archgen._binary.formats.source import DamageError, Source

Blobs = Callable[[str], Source | None]  # opens a file of the archive or layout by its path, if it is there

_MAX_DOCUMENT = 16 << 20
_WHITEOUT = ".wh."  # a layer deletes NAME by holding a file called .wh.NAME
_OPAQUE = ".wh..wh..opq"  # a file of this name hides all that lower layers have in its folder
_CPUS = {"amd64": "x86_64", "arm64": "aarch64"}


class ContainerImage(NamedTuple):
    label: str  # its tag and architecture, as far as they are known
    cpu: str | None
    environment: dict[str, str]
    layers: list[Source]  # the lowest first


def images_in(blobs: Blobs) -> list[ContainerImage]:
    """The images in an archive or a folder, or an empty list if it is not in an image format."""
    try:
        if (saved := _docker_manifest(blobs)) is not None:
            images = [
                _image(blobs, entry["Config"], entry["Layers"], entry.get("RepoTags")) for entry in saved
            ]
        elif blobs("oci-layout"):
            images = list(_indexed_images(blobs, _document(blobs, "index.json"), depth=0))
        elif (version := blobs("version")) and version.peek(0, len(SKOPEO_MARK)) == SKOPEO_MARK:
            images = [_skopeo_image(blobs)]
        else:
            return []
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise DamageError(f"its image manifest is not understood ({error!r})") from None
    if not images:
        raise DamageError("it holds none of the images that its index names")
    return images


def visible_items(image: ContainerImage) -> Iterator[Item]:
    """The files that a container would see. The top layer comes first, so nothing deleted is ever read."""
    # What the layers above the current one have done:
    hidden: set[str] = set()  # paths that they deleted, or replaced with a file or a link
    emptied: set[str] = set()  # folders that they made opaque
    folders: set[str] = set()  # folders that they made, which replace a file of the same name

    def is_visible(path: str) -> bool:
        if "" in emptied:
            return False
        for slash in re.finditer("/", path):
            parent = path[: slash.start()]
            if parent in hidden or parent in emptied:
                return False
        return path not in hidden and path not in folders

    for layer in reversed(image.layers):
        newly_hidden: set[str] = set()
        newly_emptied: set[str] = set()
        new_folders: set[str] = set()
        orphans: dict[str, str] = {}  # for each hidden file that a hard link keeps alive, that link's name
        for item in tars.items(layer, may_lack_end=True):
            folder, name = posixpath.split(item.path)
            if name == _OPAQUE:
                newly_emptied.add(folder)
            elif name.startswith(_WHITEOUT):
                newly_hidden.add(posixpath.join(folder, name.removeprefix(_WHITEOUT)))
            elif not (item.open or item.link):
                new_folders.add(item.path)
            else:
                newly_hidden.add(item.path)
                if not is_visible(item.path):
                    continue
                if item.hard and not is_visible(item.link):
                    first_name = orphans.setdefault(item.link, item.path)
                    if first_name != item.path:
                        yield item._replace(link=first_name)
                else:
                    yield item
        if orphans:  # their bytes came before the links to them, so the layer is read again
            for item in tars.items(layer, may_lack_end=True):
                if item.path in orphans:
                    yield item._replace(path=orphans[item.path])
        hidden |= newly_hidden
        emptied |= newly_emptied
        folders |= new_folders


def _docker_manifest(blobs: Blobs) -> list[Any] | None:
    """The entries of the manifest that `docker save` writes, or None if there is no such manifest."""
    try:
        manifest = _document(blobs, "manifest.json") if blobs("manifest.json") else None
    except DamageError:
        return None  # many things that are not images have a file of that name
    if not isinstance(manifest, list) or not manifest:
        return None
    is_docker = all(isinstance(entry, dict) and "Layers" in entry for entry in manifest)
    return manifest if is_docker else None


def _skopeo_image(blobs: Blobs) -> ContainerImage:
    """The image in a `dir:` folder, where each blob is named by its hash alone."""
    manifest = _document(blobs, "manifest.json")
    descriptors = (manifest["config"], *manifest["layers"])
    config_path, *layer_paths = [descriptor["digest"].partition(":")[2] for descriptor in descriptors]
    return _image(blobs, config_path, layer_paths, tags=None)


def _indexed_images(blobs: Blobs, index: Any, depth: int) -> Iterator[ContainerImage]:
    """The images that an OCI index names, directly or through further indexes."""
    if depth >= MAX_NESTING:
        raise DamageError(f"its indexes are nested deeper than the limit of {MAX_NESTING}")
    descriptors = {_blob_path(descriptor): descriptor for descriptor in index["manifests"]}
    for path, descriptor in descriptors.items():
        if descriptor.get("platform", {}).get("architecture") == "unknown":
            continue  # this is an attestation, and not an image
        if depth and not blobs(path):
            continue  # an inner index also names the platforms that were not pulled
        manifest = _document(blobs, path)
        if "manifests" in manifest:
            yield from _indexed_images(blobs, manifest, depth + 1)
        else:
            tag = descriptor.get("annotations", {}).get("org.opencontainers.image.ref.name")
            layer_paths = [_blob_path(layer) for layer in manifest["layers"]]
            yield _image(blobs, _blob_path(manifest["config"]), layer_paths, tags=[tag] if tag else None)


def _image(blobs: Blobs, config_path: str, layer_paths: list[str], tags: list[str] | None) -> ContainerImage:
    config = _document(blobs, config_path)
    architecture = str(config.get("architecture") or "")
    run_config = config.get("config") or {}
    assignments = run_config.get("Env") or ()
    tag = str(tags[0]) if tags else ""
    environment = {}
    for assignment in assignments:
        name, _, value = assignment.partition("=")
        environment[name] = value
    return ContainerImage(
        label=" ".join(word for word in (tag, architecture) if word),
        cpu=_CPUS.get(architecture, architecture or None),
        environment=environment,
        layers=[_blob(blobs, path) for path in layer_paths or ()],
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
