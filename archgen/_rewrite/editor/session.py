"""Edit everything under some paths. Each file is written aside, confirmed, and only then renamed."""

import logging
import os
import shutil
import stat
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from archgen._base.errors import ArchgenError, CannotTellError, at
from archgen._base.files import PendingFile, pending_file, writing
from archgen._base.phrases import counted, listed, one_line
from archgen._binary.archives.folders import real_path
from archgen._binary.archives.spool import Spool, seekable
from archgen._binary.archives.walk import Member
from archgen._binary.archives.zip_writer import copy_zip, verify_zip
from archgen._binary.archives.zips import Archive
from archgen._binary.facts import Detail, facts_of
from archgen._binary.formats.source import DamageError, FileSource, Joined, Source
from archgen._binary.survey import Document, read_member, survey_of, walk_with_listings
from archgen._binary.units.editable import why_not_editable
from archgen._binary.units.reader import Binary, is_thin_archive, read
from archgen._binary.units.toolkits import Toolkits
from archgen._binary.units.workers import Progress, core_count
from archgen._model.facts import FileFacts, Unread
from archgen._model.fleet import Fleet, distinct
from archgen._model.location import Location
from archgen._model.results import EditedFile
from archgen._rewrite.editor.confirm import confirm
from archgen._rewrite.editor.destination import Destination, copy_file
from archgen._rewrite.editor.edit import CannotEditError, Edit
from archgen._rewrite.editor.hosts import edited
from archgen._rewrite.editor.splices import chunks_of, size_of
from archgen._rule.hosts import runs_on

_log = logging.getLogger(__name__)


class _FileState(NamedTuple):
    """Enough of a file's status to tell that something else has changed it."""

    device: int
    inode: int
    size: int
    modified: int
    mode: int


class Candidate(NamedTuple):
    """A binary that has device code, is understood, and lies where it can be replaced."""

    binary: Binary
    facts: FileFacts
    source: Source
    fleet: Fleet  # the rows whose hosts can run it

    def after(self, edit: Edit) -> Binary:
        """As it would be read once edited. Nothing is written."""
        if not edit:
            return self.binary
        source = Joined(edited(self.source, self.binary, edit).pieces)
        return read(self.binary.member._replace(content=source))


class EditSession:
    """Reads all that is under some paths, once, and then writes the edits that `prune` or `repair` chose."""

    def __init__(
        self, paths: Sequence[str], output: str | None, fleet: Fleet, detail: Detail, *, include_nvidia: bool
    ) -> None:
        self.destination = Destination(paths, output)
        self.fleet = fleet._replace(gpus=distinct(fleet.gpus))
        self._paths = paths
        self._detail = detail
        self._include_nvidia = include_nvidia
        self._notes: list[str] = []
        self._left: dict[str, dict[Location, int]] = {}  # for each reason, the files and how many units
        self._states: dict[str, _FileState | None] = {}  # of each file, as it was read
        self._binaries: dict[Location, Binary] = {}  # those that could be edited
        self._walk = walk_with_listings(paths)
        self.survey = survey_of(self._walk, [self._read(member) for member in self._walk])
        self.candidates = self._candidates()

    def nothing_to_do(self, verb: str) -> CannotTellError:
        reason = self.notes[0] if self.notes else f"no device code was found in {listed(self._paths)}"
        return CannotTellError(
            f"nothing to {verb}: {reason}", hint="see `archgen inspect`; nothing was written"
        )

    def leave(self, location: Location, reason: str, units: int = 0) -> None:
        """Note that some units of a file are left as they are; with no count, the whole file."""
        _log.info("%s: left whole: %s", location, reason)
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
        edits = {location: edit for location, edit in edits.items() if edit}
        if dry_run:
            return [self._foreseen(location, edit) for location, edit in edits.items()]
        by_file: dict[str, dict[Location, Edit]] = {}
        for location, edit in edits.items():
            by_file.setdefault(location.file, {})[location] = edit
        self.destination.remove_abandoned_files()
        self.destination.copy_all_but({target for file in by_file for target in self._targets(file)})
        written = []
        for number, (file, its_edits) in enumerate(by_file.items(), 1):
            written += self._write(file, its_edits)
            if progress:
                progress(number, len(by_file))
        return written

    def _read(self, member: Member) -> FileFacts | Document | None:
        location = member.location
        if member.form is None and isinstance(member.content, Source):
            return read_member(self._detail, member)
        self._states.setdefault(location.file, _state_of(real_path(location.file)))
        if (
            self._is_named(location)
            and isinstance(member.content, Source)
            and is_thin_archive(member.content)
        ):
            hint = "give its members, or build a normal archive"
            raise ArchgenError("a thin archive holds only paths", place=location.file, hint=hint)
        # The editor must know the toolkit of every unit that it may change.
        may_edit_nvidias = self._include_nvidia or location.file in self._paths
        toolkits = Toolkits.OF_ALL_UNITS if may_edit_nvidias else Toolkits.OF_OWN_UNITS
        try:
            if isinstance(member.content, Source) and not member.is_in_a_package:
                member = member._replace(content=seekable(member.content))
            binary = read(member, toolkits)
            facts = facts_of(binary, self._detail)
        except DamageError as error:
            binary = Binary(member, unread=(Unread(error.fact),))
            facts = FileFacts(location, unread=binary.unread)
        obstacle = why_not_editable(binary)
        if obstacle and (facts.has_code or facts.unread):
            self.leave(location, obstacle.reason)
        elif facts.has_code:
            self._binaries[location] = binary
        return facts

    def _is_named(self, location: Location) -> bool:
        return len(location.parts) == 1 and location.file in self._paths

    def _candidates(self) -> dict[Location, Candidate]:
        candidates = {}
        nvidia_products = []
        # To name a file or wheel in which all of the code is NVIDIA's is to ask for that code to be edited.
        with_other_code = {
            file.location.file for file in self.survey.files if file.has_code and not file.nvidia
        }
        asked_for = set(self._paths) - with_other_code
        for facts in self.survey.files:
            binary = self._binaries.pop(facts.location, None)
            if binary is None or not isinstance(binary.member.content, Source):
                continue
            rows = tuple(gpu for gpu in self.fleet.gpus if runs_on(facts.cpu, gpu))
            if not rows:
                self.leave(facts.location, f"no host of the fleet is {facts.cpu}")
            elif facts.nvidia and not self._include_nvidia and facts.location.file not in asked_for:
                nvidia_products.append(facts.nvidia.product)
            else:
                fleet = self.fleet._replace(gpus=rows)
                candidates[facts.location] = Candidate(binary, facts, binary.member.content, fleet)
        if nvidia_products:
            hint = "--include-nvidia changes them too, if their licence allows it"
            self._notes.append(
                f"NVIDIA's own libraries were left whole ({listed(nvidia_products, 3)}); {hint}"
            )
        return candidates

    def _targets(self, file: str) -> list[str]:
        """Where a file goes, and where its other hard links among the named paths go."""
        other_names = self._walk.other_names.get(Location.of(file), ())
        names = (file, *(location.file for location in other_names))
        return list(dict.fromkeys(filter(None, map(self.destination.of, names))))

    def _foreseen(self, location: Location, edit: Edit) -> EditedFile:
        """A cubin's size is not known until it is compiled, so a file that grows is given its old size."""
        candidate = self.candidates[location]
        size = candidate.source.size
        if any(change.add for change in edit.values()):
            return _summary(location, edit, size, size)
        return _summary(
            location, edit, size, size_of(edited(candidate.source, candidate.binary, edit).pieces)
        )

    def _write(self, file: str, edits: Mapping[Location, Edit]) -> list[EditedFile]:
        first, *others = self._targets(file)
        state = self._states[file]
        mode = stat.S_IMODE(state.mode) if state else 0
        in_place = self.destination.in_place
        if in_place:
            others = [other for other in others if _state_of(other) == state]
        with pending_file(first) as pending:
            written = self._write_if_unchanged(file, edits, pending)
            if written:
                self.destination.records.commit(pending, mode)
        if not written and in_place:
            return []
        if not written:
            copy_file(real_path(file), first)
        for other in others:
            with pending_file(other) as pending, writing(other):
                _link_or_copy(first, pending)
                self.destination.records.commit(pending, mode)
        return [summary._replace(path="!".join((first, *summary.location.parts[1:]))) for summary in written]

    def _write_if_unchanged(
        self, file: str, edits: Mapping[Location, Edit], pending: PendingFile
    ) -> list[EditedFile]:
        written = []
        write = self._write_binary if Location.of(file) in edits else self._write_zip
        try:
            with at(file):
                if self._is_unchanged(file):
                    written = write(file, edits, pending)
        except DamageError as error:
            if file in self._paths:
                error.hint = error.hint or "download it again; nothing was written"
                raise
            self.leave(Location.of(file), f"it is not understood: {error.fact}")
        if not self._is_unchanged(file):  # a build or an installer has been at it, and the edit is stale
            self.leave(Location.of(file), "it changed while archgen was working on it")
            return []
        return written

    def _is_unchanged(self, file: str) -> bool:
        return _state_of(real_path(file)) == self._states[file]

    def _write_binary(
        self, file: str, edits: Mapping[Location, Edit], pending: PendingFile
    ) -> list[EditedFile]:
        def write(chunks: Iterable[bytes]) -> Source:
            pending.file.writelines(chunks)
            pending.file.flush()
            return FileSource(pending.name)

        ((location, edit),) = edits.items()
        new = self._confirmed(location, edit, write)
        if new is None:
            return []
        return [_summary(location, edit, self.candidates[location].source.size, new.size)]

    def _write_zip(self, file: str, edits: Mapping[Location, Edit], pending: PendingFile) -> list[EditedFile]:
        archive = Archive(FileSource(real_path(file)))
        names = [member.filename for member in archive.members]
        if len(set(names)) < len(names):
            raise DamageError("two of its members have the same name")
        new_members: dict[str, Source] = {}
        summaries = []
        for location, edit in edits.items():
            if new := self._confirmed(location, edit, Spool):
                new_members[location.path] = new
                summaries.append(_summary(location, edit, self.candidates[location].source.size, new.size))
        if new_members:
            copy_zip(archive, pending.file, new_members, core_count())
            pending.file.flush()
            verify_zip(FileSource(pending.name), core_count())
            for name in names:
                if name.endswith(("/RECORD.jws", "/RECORD.p7s")):
                    self._notes.append(one_line(f"{name} no longer matches; sign the wheel again"))
        return summaries

    def _confirmed(
        self, location: Location, edit: Edit, write: Callable[[Iterable[bytes]], Source]
    ) -> Source | None:
        """The edited binary, written and read back; None if it has to be left as it is."""
        candidate = self.candidates[location]
        try:
            pieces, why_same_length = edited(candidate.source, candidate.binary, edit)
            written = write(chunks_of(pieces))
            confirm(candidate.binary, edit, written, candidate.fleet)
        except CannotEditError as error:
            self.leave(location, error.fact)
            return None
        if why_same_length:
            note = f"{location} keeps its length, with zeros for what it lost, as {why_same_length}"
            self._notes.append(one_line(note))
        return written


def _summary(location: Location, edit: Edit, bytes_before: int, bytes_after: int) -> EditedFile:
    removed = [
        entry
        for unit, change in edit.items()
        for entry in unit.container.entries
        if entry.image in change.drop
    ]
    added = Counter(addition.image.target for change in edit.values() for addition in change.add)
    return EditedFile(
        location=location,
        path=str(location),
        bytes_before=bytes_before,
        bytes_after=bytes_after,
        added=dict(sorted(added.items())),
        removed_images=len(removed),
        removed_bytes=sum(entry.size for entry in removed),
    )


def _state_of(path: str) -> _FileState | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return _FileState(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode)


def _link_or_copy(path: str, pending: PendingFile) -> None:
    os.unlink(pending.name)
    with suppress(OSError):
        os.link(path, pending.name)
    if not os.path.exists(pending.name):
        shutil.copyfile(path, pending.name)
