"""The one walk: from the paths that a user names to each binary under them, once."""

import os
import posixpath
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from archgen._base.errors import ArchgenError
from archgen._base.phrases import listed, one_line
from archgen._binary.archives.folders import Found, files_under, real_path, resolve
from archgen._binary.archives.items import MAX_NESTING, Item, is_conda
from archgen._binary.formats.sniff import BINARIES, COMPRESSED, Form, sniff
from archgen._binary.formats.source import DamageError, FileSource, Source
from archgen._model.code import Cause
from archgen._model.location import Location

if TYPE_CHECKING:
    from archgen._binary.archives.images import ContainerImage

_MOST_FOLDERS = 32  # in a member's name, that --ignore is tried on
_BINARY_NAME = re.compile(r"(?i)\.(so(\.\d+)*|a|o|dll|pyd|cubin|fatbin)$")
_ZIP_NAME = re.compile(r"(?i)\.(whl|zip|egg|jar|nupkg|pt2|pyz|pex|conda)$")
_PACKAGE_NAME = re.compile(
    rf"{_ZIP_NAME.pattern}|\.(tar(\.\w{{1,4}})?|tgz|tbz2?|txz|tlz|tzst|deb|rpm|sif|sqsh|7z)$"
)
# Named like a library, and soundly something else: Mach-O, WebAssembly, a linker script
_HARMLESS = re.compile(rb"\A(\xcf\xfa\xed\xfe|\xca\xfe\xba\xbe|\0asm)|\b(INPUT|GROUP) ?\(")
_UNPACKERS = {
    Form.RPM: "rpm2cpio FILE | cpio -idm",
    Form.SQUASHFS: "unsquashfs -d FOLDER FILE",
    Form.SIF: "apptainer build --sandbox FOLDER FILE",
    Form.SEVEN_ZIP: "7z x -oFOLDER FILE",
    Form.RAR: "unrar x FILE FOLDER/",
    Form.CPIO: "cpio -idm < FILE",
}


class Unread(NamedTuple):
    """Why something that may hold device code was not read."""

    fact: str
    cause: Cause = Cause.DAMAGED
    remedy: str = "build or download it again; or pass over it with --ignore"


class Member(NamedTuple):
    """A binary; a document that was asked for, which has no form; or something that cannot be read."""

    location: Location
    content: Source | Unread
    form: Form | None = None

    @property
    def size(self) -> int:
        return self.content.size if isinstance(self.content, Source) else 0


def require_paths(paths: Sequence[str]) -> None:
    for path in paths:
        real = path and real_path(path)
        if not os.path.isfile(real) and not os.path.isdir(real):
            fact = "not a regular file or a folder" if os.path.exists(path) else "there is no such file"
            raise ArchgenError(fact, place=path or "''", hint="check the path, and that the build made it")


class Walk:
    """Reads only the first bytes of each file. Its attributes are complete once it has been iterated."""

    def __init__(
        self,
        paths: Sequence[str],
        skip: Callable[[str], bool] = lambda name: False,
        is_document: Callable[[str], bool] = lambda path: False,
    ) -> None:
        require_paths(paths)
        self._skip, self._is_document = skip, is_document
        self.files_under: dict[str, set[str]] = {path: set() for path in paths}  # as their members name them
        self.other_names: dict[Location, list[Location]] = {}  # of files that are hard or symbolic links too
        self.images: dict[Location, ContainerImage] = {}
        self._loose_links: list[str] = []

    def __iter__(self) -> Iterator[Member]:
        first_names: dict[tuple[int, int], str] = {}
        for top, reached in self.files_under.items():
            for found in files_under(top, self._skip):
                status = found.status
                inode = None if isinstance(status, OSError) else (status.st_dev, status.st_ino)
                if inode in first_names:
                    self._add_name(Location.of(first_names[inode]), Location.of(found.name))
                    reached.add(first_names[inode])
                    continue
                for member in self._on_disk(found, named=found.name == top):
                    reached.add(member.location.file)
                    if inode and member.location.file == found.name and not self._is_document(found.name):
                        first_names[inode] = found.name
                    yield member

    def paths_without(self, files: set[str]) -> list[str]:
        """The named paths under which none of these files was found."""
        return [path for path, reached in self.files_under.items() if files.isdisjoint(reached)]

    def warnings(self) -> list[str]:
        loose = listed(map(one_line, self._loose_links), 3)
        return [f"not read, as these links lead to nothing in their archive or image: {loose}"] * bool(loose)

    def _on_disk(self, found: Found, named: bool) -> Iterator[Member]:
        location, status = Location.of(found.name), found.status
        if isinstance(status, OSError):
            missing = isinstance(status, FileNotFoundError) or os.path.islink(found.path)
            if missing and found.in_root:
                self._loose_links += [found.name] * _looks_important(found.name)
            elif not missing or _looks_important(found.name):
                yield Member(location, Unread(f"cannot read it: {status.strerror}"))
        elif stat.S_ISDIR(status.st_mode):
            from archgen._binary.archives.packages import images_of_layout

            yield from _guarded(location, lambda: self._images(location, images_of_layout(found.path)))
        else:
            yield from self._file(location, partial(FileSource, found.path, status.st_size), named)

    def _file(self, location: Location, open_source: Callable[[], Source], named: bool) -> Iterator[Member]:
        return _guarded(location, lambda: self._opened(location, open_source(), named))

    def _opened(self, location: Location, source: Source, named: bool) -> Iterator[Member]:
        name = location.path
        form = sniff(source, name)
        if form in BINARIES or (form is None and self._is_document(name)):
            yield Member(location, _lasting(source), form)
        elif form in _UNPACKERS:
            remedy = f"unpack it (`{_UNPACKERS[form]}`) and give the folder; or pass over it with --ignore"
            yield Member(
                location, Unread(f"it is {form.value}, which archgen does not read", Cause.NOT_READ, remedy)
            )
        elif form and (named or _looks_important(name) or _is_worth_entering(source, form)):
            yield from self._container(location, source, form)
        elif form is None and _should_be_readable(name, source, named):
            fact = "not a binary, archive or wheel that archgen can read" if source.size else "it is empty"
            yield Member(location, Unread(fact))

    def _container(self, location: Location, source: Source, form: Form) -> Iterator[Member]:
        from archgen._binary.archives import packages, spool

        if len(location.parts) > MAX_NESTING:
            raise DamageError(f"archives are nested deeper than the limit of {MAX_NESTING}")
        source = spool.seekable(source)
        is_tar = form is Form.TAR or (form in COMPRESSED and packages.form_within(source, form) is Form.TAR)
        images, others = packages.images_of_tar(source, form) if is_tar else ([], iter(()))
        if images:
            yield from self._images(location, images)
            yield from self._items(location, others)
        else:
            must_be_binary = form in COMPRESSED and not is_tar
            yield from self._items(location, packages.items_of(source, form, location.path), must_be_binary)

    def _images(self, location: Location, images: "list[ContainerImage]") -> Iterator[Member]:
        from archgen._binary.archives.images import visible_items

        for number, image in enumerate(images, 1):
            own = location.inside(f"{number}: {image.label}") if images[1:] else location
            self.images[own] = image._replace(layers=[])
            yield from self._items(own, visible_items(image))

    def _items(self, container: Location, items: Iterable[Item], named: bool = False) -> Iterator[Member]:
        skip, links = cache(self._skip), dict[str, str]()
        read, important, hard = set[str](), set[str](), set[str]()

        def is_ignored(path: str) -> bool:
            folders = accumulate(path.split("/", _MOST_FOLDERS)[:-1], "{}/{}".format)
            return any(skip(f"{container}!{each}") for each in folders) or self._skip(f"{container}!{path}")

        for item in items:
            if item.link:
                links[item.path] = "/" * item.hard + item.link
                hard.update([item.path] * item.hard)
            if not item.open:
                continue
            important.update([item.path] * _looks_important(item.path))
            if not is_ignored(item.path):
                for member in self._file(container.inside(item.path), item.open, named):
                    read.add(item.path)
                    yield member
        for path in links:
            target = resolve(path, links.get)
            if target in read:
                self._add_name(container.inside(target), container.inside(path))
            elif path in hard and _looks_important(path) and is_ignored(target) and not is_ignored(path):
                fact = f"its bytes are stored under the name {target}, which --ignore passes over"
                yield Member(container.inside(path), Unread(fact, Cause.NOT_READ, "ignore both, or neither"))
            elif target not in important and _looks_important(path):
                self._loose_links.append(str(container.inside(path)))

    def _add_name(self, first: Location, other: Location) -> None:
        if other != first:
            self.other_names.setdefault(first, []).append(other)


def _guarded(location: Location, members: Callable[[], Iterator[Member]]) -> Iterator[Member]:
    try:
        yield from members()
    except DamageError as error:
        yield Member(location, Unread(error.fact))


def _lasting(source: Source) -> Source:
    if source.seeks_cheaply:
        return source
    from archgen._binary.archives.spool import lasting

    return lasting(source)


def looks_like_a_binary(name: str) -> bool:
    return bool(_BINARY_NAME.search(name))


def is_in_a_package(location: Location) -> bool:
    """Other than a wheel or zip, whose members can be replaced."""
    file, *inner = location.parts
    return bool(inner) and (bool(inner[1:]) or not _ZIP_NAME.search(file) or is_conda(file))


def _looks_important(name: str) -> bool:
    return looks_like_a_binary(name) or bool(_PACKAGE_NAME.search(name))


def _is_worth_entering(source: Source, form: Form) -> bool:
    """For a file whose name does not say: `docker save` output has no ending, and NumPy's data is a zip."""
    if form not in (Form.ZIP, *COMPRESSED):
        return True
    from archgen._binary.archives import packages, spool, zips

    try:
        if form is Form.ZIP:
            members = zips.Archive(spool.seekable(source)).members
            return any(_looks_important(member.filename) for member in members)
        return packages.form_within(source, form) in (Form.TAR, *BINARIES, *_UNPACKERS)
    except DamageError:
        return False


def _should_be_readable(name: str, source: Source, named: bool) -> bool:
    if posixpath.basename(name).startswith("._"):  # macOS keeps a file's attributes under such a name
        return named
    if named or _looks_important(name):
        return not _HARMLESS.search(source.peek(0, 1024))
    # These endings have other uses too, so only a blank or cut file is suspect.
    return name.lower().endswith((".lib", ".obj", ".exe")) and source.peek(0, 2) in (b"MZ", b"\0\0", b"")
