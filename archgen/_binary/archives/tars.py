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
_HEADER_TYPES = (tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK, tarfile.XHDTYPE, tarfile.XGLTYPE, b"X")
_CORRUPT = "its tar data is cut short or corrupt"


def items(source: Source, *, may_lack_end: bool = False) -> Iterator[Item]:
    """Yield a tar file's files, links and folders. A folder is an item with neither `open` nor `link`.

    `may_lack_end` accepts a file without the end marker, which some tools leave out of an image's layers.
    """
    form = sniff(source, "")
    stream = _RecordingStream(decompressing(source, form))
    with as_damage(_CORRUPT):
        archive: Any = tarfile.TarFile(fileobj=stream, tarinfo=_BoundedTarInfo)  # type: ignore[arg-type]
        while member := archive.next():
            archive.members.clear()  # or tarfile would keep every member in memory
            path = _normalized(member.name)
            if member.issym():
                yield Item(path, link=member.linkname)
            elif member.islnk():
                yield Item(path, link=_normalized(member.linkname), hard=True)
            elif member.isdir():
                yield Item(path)
            elif form in COMPRESSED or member.issparse() or not member.isreg():
                yield Item(path, open=partial(_streamed, archive, member))
            else:
                size = _checked_size(member)
                yield Item(path, open=partial(Slice, source, member.offset_data, size, "a tar member"))
    # tarfile takes a cut or corrupt header for the end of the archive.
    last_block = stream.last_read
    if any(last_block) or (len(last_block) < tarfile.BLOCKSIZE and not may_lack_end):
        raise DamageError(f"{_CORRUPT} at {archive.offset:#x}")
    if any(chunk.count(0) != len(chunk) for chunk in chunks_of(stream.inner)):
        raise DamageError("there is more data after its end; if two tar files were joined, check each")


def _normalized(path: str) -> str:
    return posixpath.normpath(f"/{path}").lstrip("/")


def _checked_size(member: tarfile.TarInfo) -> int:
    if member.size > MAX_MEMBER:
        raise DamageError(f"{member.name} is past the limit of {MAX_MEMBER >> 30} GiB for a member")
    return member.size


def _streamed(archive: tarfile.TarFile, member: tarfile.TarInfo) -> Source:
    size = _checked_size(member)
    stream = archive.extractfile(member)
    return Streamed(stream, size) if stream else Zeros(0)  # a device or a pipe has no stream


class _BoundedTarInfo(tarfile.TarInfo):
    """Rejects a negative size or a huge extended header before tarfile acts on it."""

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        if self.size < 0 or (self.type in _HEADER_TYPES and self.size > _MAX_HEADER):
            raise DamageError(f"{_CORRUPT} at {self.offset:#x}")
        return super()._proc_member(archive)  # type: ignore[misc]


class _RecordingStream:
    """Remembers the last block that tarfile read, which tells why it stopped."""

    def __init__(self, inner: IO[bytes]) -> None:
        self.inner = inner
        self.last_read = b""
        self.seek = inner.seek
        self.tell = inner.tell
        self.seekable = inner.seekable

    def read(self, size: int = -1) -> bytes:
        self.last_read = self.inner.read(size)
        return self.last_read
