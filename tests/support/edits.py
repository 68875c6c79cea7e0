"""Edits that no command would choose."""

from archgen._binary.archives.walk import Walk
from archgen._binary.formats.source import BytesSource
from archgen._binary.units.editable import why_not_editable
from archgen._binary.units.reader import read
from archgen._model.code import Image, Kind, numbered_target
from archgen._rewrite.editor.edit import Addition, Change
from archgen._rewrite.editor.hosts import edited
from archgen._rewrite.editor.splices import chunks_of
from support.fatbins import entry

SM_90 = Addition(Image(numbered_target(Kind.CUBIN, "90")), BytesSource(entry("sm_90")))


def opened(path):
    (member,) = Walk([str(path)])
    return member.content, read(member)


def dropping(unit, targets):
    return frozenset(image for image in unit.images if str(image.target) in targets.split())


def apply(path, drop="", grow=False):
    """To each unit; only those that can grow are given sm_90."""
    source, binary = opened(path)
    edit = {}
    for unit in binary.units:
        grows = grow and not why_not_editable(binary, growing=unit)
        edit[unit] = Change(drop=dropping(unit, drop), add=(SM_90,) if grows else ())
    pieces, why_as_long = edited(source, binary, edit)
    copy = path.with_name(f"edited-{path.name}")
    copy.write_bytes(b"".join(chunks_of(pieces)))
    copy.chmod(0o755)
    return copy, why_as_long
