"""Replace a file that a Python package installed, and keep that package's RECORD true."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from glob import escape, glob
from pathlib import Path

from archgen._base.files import PendingFile, pending_file, replacing
from archgen._base.temporary import abandoned_files
from archgen._binary.archives.records import Stamp, restamped, rows_of, stamp_of
from archgen._binary.formats.source import DamageError, FileSource

_SITES = ("", "lib/python*/*-packages", "Lib/site-packages")  # a RECORD also lists programs in bin/


class Records:
    """Those of the packages around some files, but none above `top`."""

    def __init__(self, top: str | None) -> None:
        self._top = top and os.path.realpath(top)
        self._rows: dict[str, dict[str, str]] = {}  # for each RECORD, its spelling of each real path

    def commit(self, draft: PendingFile, mode: int) -> None:
        """The new RECORD waits as a draft while the file is renamed, so a later run can finish the step."""
        draft.file.flush()
        listing = [
            (record, row) for record in self.near(draft.path) if (row := self._listed(record).get(draft.path))
        ]
        stamp = stamp_of(FileSource(draft.name)) if listing else ("", "")
        with ExitStack() as stack:
            pending = [stack.enter_context(pending_file(record)) for record, _ in listing]
            for each, (record, row) in zip(pending, listing, strict=True):
                each.file.write(restamped(Path(record).read_bytes(), {row: stamp}))
                each.file.flush()
            try:
                draft.commit(mode, durable=True)
            finally:
                for each in pending if not os.path.exists(draft.name) else ():
                    each.commit(None, durable=True)

    def near(self, path: str) -> Iterator[str]:
        for folder in map(str, Path(os.path.realpath(path)).parents):
            if self._top and not Path(folder).is_relative_to(self._top):
                return
            for site in _SITES:
                yield from sorted(glob(os.path.join(escape(folder), site, "*.dist-info", "RECORD")))

    def _listed(self, record: str) -> dict[str, str]:
        if record not in self._rows:
            site, self._rows[record] = os.path.realpath(Path(record).parents[1]), {}
            with suppress(OSError, DamageError):
                names = (row[0] for row in rows_of(Path(record).read_bytes()))
                self._rows[record] = {os.path.normpath(os.path.join(site, name)): name for name in names}
        return self._rows[record]


def clear_up(folder: str) -> None:
    """Remove the drafts of a run that was killed. One of a RECORD may know of a file that was replaced."""
    for draft in abandoned_files(folder):
        record = os.path.join(folder, "RECORD")
        with suppress(OSError, DamageError):
            if folder.endswith(".dist-info") and (stamps := _came_true(Path(draft), Path(record))):
                text = restamped(Path(record).read_bytes(), stamps)
                with replacing(record) as file:
                    file.write(text)
        with suppress(OSError):
            os.unlink(draft)


def _came_true(draft: Path, record: Path) -> dict[str, Stamp]:
    known = set(map(tuple, rows_of(record.read_bytes())))
    news = (row for row in rows_of(draft.read_bytes()) if len(row) == 3 and tuple(row) not in known)
    return {
        name: (digest, size)
        for name, digest, size in news
        if stamp_of(FileSource(str(record.parents[1] / name))) == (digest, size)
    }
