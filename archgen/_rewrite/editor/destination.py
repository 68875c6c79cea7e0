"""Where edited files go: over the originals, or into a copy of all that was named."""

import os
import shutil
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import NoReturn

from archgen._base.errors import ArchgenError
from archgen._base.files import pending_file, same_file, writing
from archgen._base.temporary import is_pending, pending_name
from archgen._binary.archives.folders import reachable, real_path
from archgen._binary.archives.walk import require_paths
from archgen._rewrite.editor.installed import Records, clear_up


class Destination:
    def __init__(self, paths: Sequence[str], output: str | None) -> None:
        require_paths(paths)
        self.in_place = output is None
        output = output and reachable(output)
        self.outputs = (
            {path: reachable(path) for path in paths} if output is None else _outputs(paths, output)
        )
        # Of several names for one file, such as libx.so and libx.so.1, the one that is no link gets the copy.
        links_first = sorted(paths, key=os.path.islink, reverse=True)
        self._real = {real_path(path): self.outputs[path] for path in links_first}
        self.records = Records(output)

    def of(self, name: str) -> str | None:
        """Where a file goes. None for one that only a link out of the named paths leads to."""
        return self._copy_of(real_path(name))

    def clear_up(self) -> None:
        for output in self.outputs.values():
            beside = [os.path.realpath(output), *self.records.near(output)]
            for folder in {*map(os.path.dirname, beside), *(folder for folder, _, _ in os.walk(output))}:
                clear_up(folder)

    def copy_all_but(self, edited: Collection[str]) -> None:
        """Files keep their times too, by which Python trusts its byte code."""
        if self.in_place:
            return
        for source, target in self._pairs():
            with writing(target):
                status = os.lstat(source)
                if os.path.islink(target) and source not in self._real:
                    os.unlink(target)  # or what follows would be written through it, perhaps over an input
                if stat.S_ISDIR(status.st_mode):
                    os.makedirs(target, exist_ok=True)
                    os.chmod(target, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
                elif stat.S_ISLNK(status.st_mode):
                    self._copy_link(source, target)
                elif stat.S_ISREG(status.st_mode) and target not in edited:
                    copy_file(source, target)
        for path, target in self.outputs.items():
            if (copy := self._real[real_path(path)]) != target:
                with writing(target):
                    _make_link(os.path.relpath(copy, os.path.dirname(target)), target)

    def _copy_of(self, real: str) -> str | None:
        for top in map(str, (Path(real), *Path(real).parents)):
            if top in self._real:
                return os.path.normpath(os.path.join(self._real[top], os.path.relpath(real, top)))
        return None

    def _pairs(self) -> Iterator[tuple[str, str]]:
        for top, output in self._real.items():
            with writing(output):
                os.makedirs(os.path.dirname(os.path.abspath(output)), exist_ok=True)
            yield top, os.path.normpath(output)
            for folder, folders, files in os.walk(top, onerror=_unreadable) if os.path.isdir(top) else ():
                for path in (
                    os.path.join(folder, name) for name in (*folders, *files) if not is_pending(name)
                ):
                    yield path, os.path.normpath(os.path.join(output, os.path.relpath(path, top)))

    def _copy_link(self, source: str, target: str) -> None:
        """One that led to an original leads to its copy, and one that led out of the folder still does."""
        link = os.readlink(source)
        named = os.path.normpath(os.path.join(os.path.dirname(source), link))
        copy = self._copy_of(named)
        new = os.path.relpath(copy, os.path.dirname(target)) if copy else named
        _make_link(link if new == os.path.normpath(link) else new, target)


def _make_link(link: str, target: str) -> None:
    draft = pending_name(target)
    os.symlink(link, draft)
    try:
        os.replace(draft, target)
    finally:
        with suppress(OSError):
            os.unlink(draft)


def copy_file(source: str, target: str) -> None:
    try:
        original = open(source, "rb")  # noqa: SIM115
    except OSError as error:
        _unreadable(error)
    with original, pending_file(target) as draft:
        shutil.copyfileobj(original, draft.file, 1 << 20)
        status = os.fstat(original.fileno())
        draft.commit(stat.S_IMODE(status.st_mode))
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


def _unreadable(error: OSError) -> NoReturn:
    raise ArchgenError(
        f"cannot read it: {error.strerror}", place=str(error.filename), hint="check its permissions"
    )


def _outputs(paths: Sequence[str], output: str) -> dict[str, str]:
    if not output:
        raise ArchgenError("the output's name is empty", hint="is a variable in the command unset?")
    is_folder = os.path.isdir(output) or output.endswith(("/", os.sep))
    reals = {Path(real_path(path)): path for path in paths}
    has_folder = any(map(os.path.isdir, reals))
    if len(paths) == 1 and (has_folder or not is_folder):
        outputs = {paths[0]: output}
    else:
        outputs = {path: os.path.join(output, os.path.basename(os.path.abspath(path))) for path in paths}
    if (paths[1:] or has_folder) and os.path.lexists(output) and not os.path.isdir(output):
        raise ArchgenError(
            "this is a file, and the output must be a folder", place=output, hint="name a folder"
        )
    if len(set(outputs.values())) < len(outputs):
        raise ArchgenError(
            "two of the paths have the same name", place=output, hint="give them one at a time"
        )
    for real, path in reals.items():
        if outer := next((reals[each] for each in real.parents if each in reals), None):
            raise ArchgenError(f"it lies within {outer}", place=path, hint="give only one of the two")
    for (real, path), target in product(reals.items(), outputs.values()):
        real_target = Path(os.path.realpath(target))
        if same_file(str(real), target):
            raise ArchgenError(
                "this is also an input, which would be lost",
                place=target,
                hint="write elsewhere, or give --in-place",
            )
        if real_target.is_relative_to(real) or real.is_relative_to(real_target):
            raise ArchgenError(
                f"it and {path} lie one within the other",
                place=target,
                hint="write elsewhere, or give --in-place",
            )
    return outputs
