"""Edit everything under some paths. Each file is written as a draft, confirmed, and only then renamed."""

import os
import shutil
import stat
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from archgen._base.errors import ArchgenError, at
from archgen._base.files import PendingFile, pending_file, writing
from archgen._base.phrases import counted, listed, one_line
from archgen._binary.archives.folders import real_path
from archgen._binary.archives.items import is_conda
from archgen._binary.archives.spool import Spool, seekable
from archgen._binary.archives.walk import Member, Walk
from archgen._binary.archives.zip_writer import copy_zip, verify_zip
from archgen._binary.archives.zips import Archive
from archgen._binary.formats.sniff import THIN_MAGIC, Form, sniff
from archgen._binary.formats.source import DamageError, FileSource, Joined, Source
from archgen._binary.units.reader import Binary, read
from archgen._binary.units.workers import Progress, core_count
from archgen._check.judge import dating_for
from archgen._model.fleet import Fleet, distinct
from archgen._model.location import Location
from archgen._model.report import EditedFile
from archgen._rewrite.editor.confirm import confirm
from archgen._rewrite.editor.destination import Destination, copy_file
from archgen._rewrite.editor.edit import Edit, LeftAloneError
from archgen._rewrite.editor.hosts import edited
from archgen._rewrite.editor.splices import chunks_of, size_of
from archgen._rule.hosts import runs_on

_State = tuple[int, ...]


class Candidate(NamedTuple):
    """A binary that has device code, is understood, and lies where it can be replaced."""

    binary: Binary
    source: Source
    fleet: Fleet  # the rows whose hosts can run it

    def after(self, edit: Edit) -> Binary:
        """As it would be read once edited. Nothing is written."""
        if not edit:
            return self.binary
        source = Joined(edited(self.source, self.binary, edit)[0])
        return read(Member(self.binary.location, source, self.binary.form), dating_for(self.fleet.gpus))


class Job:
    def __init__(
        self, paths: Sequence[str], output: str | None, fleet: Fleet, *, include_nvidia: bool
    ) -> None:
        self.destination = Destination(paths, output)
        self.fleet = fleet._replace(gpus=distinct(fleet.gpus))
        self._notes: list[str] = []
        self._left: dict[str, dict[Location, int]] = {}  # for each reason, the files and how many units
        self._states: dict[str, _State] = {}  # of each file, as it was read
        self.saw_code = False
        self._paths, self._include_nvidia = paths, include_nvidia
        self._walk, self._vendors = Walk(paths), list[str]()
        self.candidates = {each.binary.location: each for each in map(self._candidate, self._walk) if each}
        if self._vendors:
            hint = "--include-nvidia changes them too, if their licence allows it"
            self._notes.append(f"NVIDIA's own libraries were left whole ({listed(self._vendors, 3)}); {hint}")

    def leave(self, location: Location, reason: str, units: int = 0) -> None:
        """With no count of units, the whole file."""
        self._left.setdefault(reason, {})[location] = units

    @property
    def notes(self) -> list[str]:
        lines = []
        for reason, files in self._left.items():
            units = sum(files.values())
            what = f" {counted(units, 'unit')} {reason}" if units else f", as {reason}"
            lines.append(one_line(f"{listed(files, 2)}: left whole{what}"))
        return [*lines, *self._notes]

    def carry_out(
        self, edits: Mapping[Location, Edit], progress: Progress | None, *, dry_run: bool = False
    ) -> list[EditedFile]:
        by_file: dict[str, dict[Location, Edit]] = {}
        for location, edit in edits.items():
            if edit:
                by_file.setdefault(location.file, {})[location] = edit
        if dry_run:
            return [each for some in by_file.values() for each in self._foreseen(some)]
        self.destination.clear_up()
        self.destination.copy_all_but({target for file in by_file for target in self._targets(file)})
        done = []
        for number, (file, some) in enumerate(by_file.items(), 1):
            done += self._write(file, some)
            if progress:
                progress(number, len(by_file))
        return done

    def _candidate(self, member: Member) -> Candidate | None:
        location, content, form = member
        self._states.setdefault(location.file, _state_of(real_path(location.file)))
        obstacle = self._obstacle(member)
        try:
            if isinstance(content, Source) and not obstacle:
                content = seekable(content)
            binary = read(Member(location, content, form), dating_for(self.fleet.gpus))
            has_code = any(not unit.is_empty() for unit in binary.units)
        except DamageError as error:
            self.leave(location, f"it is not understood: {error.fact}")
            return None
        self.saw_code |= has_code
        rows = tuple(gpu for gpu in self.fleet.gpus if runs_on(binary.cpu, gpu))
        if binary.unread or not isinstance(content, Source):
            self.leave(location, f"it is not understood: {binary.unread[0].fact}")
        elif has_code and (obstacle or not rows):
            self.leave(location, obstacle or f"no host of the fleet is {binary.cpu}")
        elif has_code and binary.vendor and not self._include_nvidia and location.file not in self._paths:
            self._vendors.append(binary.vendor.product)
        elif has_code:
            return Candidate(binary, content, self.fleet._replace(gpus=rows))
        return None

    def _obstacle(self, member: Member) -> str:
        file, *inner = member.location.parts
        if isinstance(member.content, Source) and member.content.peek(0, len(THIN_MAGIC)) == THIN_MAGIC:
            if file in self._paths and not inner:
                hint = "give its members, or build a normal archive"
                raise ArchgenError("a thin archive holds only paths", place=file, hint=hint)
            return "it is a thin archive, which holds only paths"
        if member.form in (Form.CUBIN, Form.PTX):
            return f"it is {member.form.value}, with no fat binary around it"
        if not self.destination.of(file):
            return "only a link leads to it, and it lies outside the paths that were given"
        if inner and (
            inner[1:]
            or is_conda(file)
            or os.path.isdir(file)
            or sniff(FileSource(real_path(file)), file) is not Form.ZIP
        ):
            return "it is inside a tar file, package, image or second zip, which must be unpacked first"
        return ""

    def _targets(self, file: str) -> list[str]:
        """Where it goes, and so do its other hard links among the named paths."""
        names = (file, *(each.file for each in self._walk.other_names.get(Location.of(file), ())))
        return list(dict.fromkeys(filter(None, map(self.destination.of, names))))

    def _foreseen(self, edits: Mapping[Location, Edit]) -> list[EditedFile]:
        found = []
        for location, edit in edits.items():
            binary, source, _ = self.candidates[location]
            grows = any(change.add for change in edit.values())
            found.append(
                _summary(
                    location,
                    edit,
                    source.size,
                    source.size if grows else size_of(edited(source, binary, edit)[0]),
                )
            )
        return found

    def _write(self, file: str, edits: Mapping[Location, Edit]) -> list[EditedFile]:
        (first, *others), real, state = self._targets(file), real_path(file), self._states[file]
        mode, done = stat.S_IMODE(state[-1]), list[EditedFile]()
        if self.destination.in_place:
            others = [other for other in others if _state_of(other) == state]
        with pending_file(first) as draft:
            try:
                with at(file):
                    if _state_of(real) == state:
                        write = self._write_binary if Location.of(file) in edits else self._write_zip
                        done = write(file, edits, draft)
            except DamageError as error:
                if file in self._paths:
                    error.hint = error.hint or "download it again; nothing was written"
                    raise
                self.leave(Location.of(file), f"it is not understood: {error.fact}")
            if _state_of(real) != state:  # a build or an installer has been at it, and the edit is stale
                self.leave(Location.of(file), "it changed while archgen was working on it")
                done = []
            if done:
                self.destination.records.commit(draft, mode)
        if not done and not self.destination.in_place:
            copy_file(real, first)
        for other in others if done or not self.destination.in_place else ():
            with pending_file(other) as draft, writing(other):
                _link_or_copy(first, draft)
                self.destination.records.commit(draft, mode)
        return [each._replace(path="!".join((first, *each.location.parts[1:]))) for each in done]

    def _write_binary(
        self, file: str, edits: Mapping[Location, Edit], draft: PendingFile
    ) -> list[EditedFile]:
        def write(chunks: Iterable[bytes]) -> Source:
            draft.file.writelines(chunks)
            draft.file.flush()
            return FileSource(draft.name)

        ((location, edit),) = edits.items()
        written = self._edit(location, edit, write)
        return (
            [_summary(location, edit, self.candidates[location].source.size, written.size)] if written else []
        )

    def _write_zip(self, file: str, edits: Mapping[Location, Edit], draft: PendingFile) -> list[EditedFile]:
        archive = Archive(FileSource(real_path(file)))
        names = [member.filename for member in archive.members]
        if len(set(names)) < len(names):
            raise DamageError("two of its members have the same name")
        written = {
            location: new for location, edit in edits.items() if (new := self._edit(location, edit, Spool))
        }
        if written:
            copy_zip(
                archive, draft.file, {location.path: new for location, new in written.items()}, core_count()
            )
            draft.file.flush()
            verify_zip(FileSource(draft.name), core_count())
            signatures = (name for name in names if name.endswith(("/RECORD.jws", "/RECORD.p7s")))
            self._notes += (
                one_line(f"{name} no longer matches; sign the wheel again") for name in signatures
            )
        return [
            _summary(each, edits[each], self.candidates[each].source.size, new.size)
            for each, new in written.items()
        ]

    def _edit(
        self, location: Location, edit: Edit, write: Callable[[Iterable[bytes]], Source]
    ) -> Source | None:
        binary, source, fleet = self.candidates[location]
        try:
            pieces, why_as_long = edited(source, binary, edit)
            written = write(chunks_of(pieces))
            confirm(binary, edit, written, fleet)
        except LeftAloneError as error:
            self.leave(location, error.fact)
            return None
        if why_as_long:
            self._notes.append(
                one_line(f"{location} keeps its length, with zeros for what it lost, as {why_as_long}")
            )
        return written


def _summary(location: Location, edit: Edit, before: int, after: int) -> EditedFile:
    gone = [
        entry
        for unit, change in edit.items()
        for entry in unit.container.entries
        if entry.image in change.drop
    ]
    added = Counter(addition.image.target for change in edit.values() for addition in change.add)
    return EditedFile(
        location,
        str(location),
        before,
        after,
        dict(sorted(added.items())),
        len(gone),
        sum(each.size for each in gone),
    )


def _state_of(path: str) -> _State:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode
    return ()


def _link_or_copy(path: str, draft: PendingFile) -> None:
    os.unlink(draft.name)
    with suppress(OSError):
        os.link(path, draft.name)
    if not os.path.exists(draft.name):
        shutil.copyfile(path, draft.name)
