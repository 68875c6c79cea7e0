"""The forward-compatibility driver that a container image may bring."""

import json
import re

from archgen._base.errors import ArchgenError
from archgen._binary.formats.layout import Layout
from archgen._model.facts import CompatDriver
from archgen._model.versions import parse_release

_COMPAT_NOTE = ".note.cuda.fwd_compatibility"
_MAX_NOTE = 1 << 20


def compat_driver_in(layout: Layout, path: str) -> CompatDriver | None:
    for section in layout.sections:
        if section.name != _COMPAT_NOTE:
            continue
        note = re.search(rb"\{.*\}", layout.source.peek(section.offset, min(section.size, _MAX_NOTE)))
        try:
            fields = json.loads(note[0] if note else b"")
            return CompatDriver(parse_release(fields["CUDA version"]), tuple(map(int, fields["driver"])))
        except (ValueError, KeyError, TypeError, AttributeError, ArchgenError):
            continue  # a note of another form says nothing that archgen can use
    return None
