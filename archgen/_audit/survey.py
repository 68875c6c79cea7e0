"""Read some paths, and sort what has to do with CUDA into packages."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from archgen._audit.evidence import File, examine
from archgen._audit.listings import is_listing
from archgen._audit.notes import Notes
from archgen._audit.owners import Owner, Owners
from archgen._audit.stack import InstalledLibraries, uses_cuda
from archgen._binary.archives.images import ContainerImage
from archgen._binary.archives.walk import Walk, looks_like_a_binary
from archgen._binary.formats.sniff import Form
from archgen._binary.units.workers import Workers, examine_all
from archgen._check.judge import Question
from archgen._model.audit import Package
from archgen._model.code import Outcome
from archgen._model.findings import FOR_AUDIT
from archgen._model.fleet import Fleet
from archgen._model.location import Location


class Survey(NamedTuple):
    packages: dict[Owner, list[File]]
    files: list[File]
    images: dict[Location, ContainerImage]
    shelf: InstalledLibraries
    warnings: list[str]
    without_cuda: list[Package]  # Python packages


def survey(paths: Sequence[str], fleet: Fleet, notes: Notes, effort: Workers) -> Survey:
    walk = Walk(paths, is_document=is_listing)
    results = examine_all(walk, partial(examine, Question(fleet, FOR_AUDIT)), effort)
    files = [each for each in results if isinstance(each, File)]
    listings = ((each[0], each[1]) for each in results if not isinstance(each, File) and each[1])
    owners, shelf = Owners(listings, walk.other_names), InstalledLibraries(files, walk.images)
    packages: dict[Owner, list[File]] = {}
    for file in files:
        is_unread = any(
            each.outcome is Outcome.UNKNOWN
            for some in file.judgement.verdicts.values()
            for each in some.findings
        )
        if not (is_unread or uses_cuda(file)) or not (owner := owners.of(file, paths)):
            continue
        # Nothing runs what lies in a package's own archive, such as a test's deliberately broken one.
        is_installed = owner.kind or shelf.image_of(file.location)
        if not uses_cuda(file) and is_installed and not looks_like_a_binary(file.location.path):
            notes.add("These could not be read, and are not libraries", str(file.location))
        else:
            packages.setdefault(owner, []).append(file)
    in_use = {owner: _what_runs(some, owner, paths, notes) for owner, some in packages.items()}
    packages = {owner: some for owner, some in in_use.items() if some}
    plain = [each for each in owners.packages if Owner(each, "pip") not in packages]
    return Survey(packages, files, walk.images, shelf, walk.warnings(), plain)


def _what_runs(files: list[File], owner: Owner, named: Sequence[str], notes: Notes) -> list[File]:
    """Not the inputs of a link, nor loose images, unless they are all that there is or were asked about."""

    def is_loose(file: File) -> bool:
        return file.judgement.form in (Form.CUBIN, Form.PTX) and str(file.location) not in named

    def is_link_input(file: File) -> bool:
        return file.judgement.form is Form.AR or file.location.path.endswith((".o", ".obj"))

    if any(map(is_loose, files)):
        notes.loose_images(owner.package.name)
    rest = [file for file in files if not is_loose(file)]
    return [file for file in rest if not is_link_input(file)] or rest
