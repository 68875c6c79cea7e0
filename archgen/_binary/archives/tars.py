"""tar files, compressed or not, read once and forwards."""

import posixpath
import tarfile
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from archgen._binary.archives.items import MAX_MEMBER, Item
from archgen._binary.archives.spool import Streamed, as_damage, chunks_of, decompressing
from archgen._binary.formats.sniff import COMPRESSED, sniff
from archgen._binary.formats.source import DamageError, Slice, Source, Zeros

_MAX_HEADER = 1 << 20  # tarfile reads a long name or a pax header into memory, whatever size it states
_HEADERS = (tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK, tarfile.XHDTYPE, tarfile.XGLTYPE, b"X")
_CORRUPT = "its tar data is cut short or corrupt"


def items(source: Source, *, may_lack_end: bool = False) -> Iterator[Item]:
    """Folders come too, as items that neither open nor link. Some image tools write no end marker."""
    form = sniff(source, "")
    stream = _Watched(decompressing(source, form))
    with as_damage(_CORRUPT):
        archive: Any = tarfile.TarFile(fileobj=stream, tarinfo=_Header)  # type: ignore[arg-type]
        while member := archive.next():
            archive.members.clear()  # or it would grow with the archive
            path = _plain(member.name)
            if member.issym() or member.islnk():
                target = _plain(member.linkname) if member.islnk() else member.linkname
                yield Item(path, link=target, hard=member.islnk())
            elif member.isdir():
                yield Item(path)
            elif form in COMPRESSED or member.issparse() or not member.isreg():
                yield Item(path, partial(_streamed, archive, member))
            else:
                yield Item(path, partial(Slice, source, member.offset_data, _size(member), "a tar member"))
    # tarfile takes a cut or corrupt header for the end of the archive.
    last = stream.last_read
    if any(last) or (len(last) < tarfile.BLOCKSIZE and not may_lack_end):
        raise DamageError(f"{_CORRUPT} at {archive.offset:#x}")
    if any(chunk.count(0) != len(chunk) for chunk in chunks_of(stream.inner)):
        raise DamageError("there is more data after its end; if two tar files were joined, check each")


def _plain(path: str) -> str:
    return posixpath.normpath(f"/{path}").lstrip("/")


def _size(member: tarfile.TarInfo) -> int:
    if member.size > MAX_MEMBER:
        raise DamageError(f"{member.name} is past the limit of {MAX_MEMBER >> 30} GiB for a member")
    return member.size


def _streamed(archive: tarfile.TarFile, member: tarfile.TarInfo) -> Source:
    size, stream = _size(member), archive.extractfile(member)
    return Streamed(stream, size) if stream else Zeros(0)  # a device or a pipe


class _Header(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        if self.size < 0 or (self.type in _HEADERS and self.size > _MAX_HEADER):
            raise DamageError(f"{_CORRUPT} at {self.offset:#x}")
        return super()._proc_member(archive)  # type: ignore[misc]


class _Watched:
    """Remembers the last block that tarfile read, which tells why it stopped."""

    def __init__(self, inner: IO[bytes]) -> None:
        self.inner, self.last_read = inner, b""
        self.seek, self.tell, self.seekable = inner.seek, inner.tell, inner.seekable

    def read(self, size: int = -1) -> bytes:
        self.last_read = self.inner.read(size)
        return self.last_read
