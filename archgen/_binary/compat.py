"""The forward-compatibility driver that a container image may bring."""

import json
import re

from archgen._base.errors import ArchgenError
from archgen._binary.formats.layout import Layout
from archgen._catalog.toolkits import releases
from archgen._model.facts import CompatDriver
from archgen._model.versions import Driver, Release, parse_driver, parse_release

_COMPAT_NOTE = ".note.cuda.fwd_compatibility"
_MAX_NOTE = 1 << 20
_DRIVER_FILE = re.compile(r"(?:^|/)libcuda\.so\.([1-9]\d\d(?:\.\d{1,3}){1,2})$")


def compat_driver_in(layout: Layout, path: str) -> CompatDriver | None:
    """Older packages have no note. Their release follows from the file's name, and they list no branches."""
    if noted := _from_the_note(layout):
        return noted
    driver = driver_named_by(path)
    return CompatDriver(release_of_driver(driver), branches=()) if driver else None


def driver_named_by(path: str) -> Driver | None:
    match = _DRIVER_FILE.search(path)
    return parse_driver(match[1]) if match else None


def release_of_driver(driver: Driver) -> Release:
    """The newest known release that came with this driver's branch or an older one."""
    reached = [
        release
        for release, facts in releases().items()
        if parse_driver(facts.linux_driver).parts[0] <= driver.parts[0]
    ]
    return max(reached, default=min(releases()))


def _from_the_note(layout: Layout) -> CompatDriver | None:
    for section in layout.sections:
        if section.name != _COMPAT_NOTE:
            continue
        note = re.search(rb"\{.*\}", layout.source.peek(section.offset, min(section.size, _MAX_NOTE)))
        try:
            fields = json.loads(note[0].lower() if note else b"")
            return CompatDriver(parse_release(fields["cuda version"]), tuple(map(int, fields["driver"])))
        except (ValueError, KeyError, TypeError, AttributeError, ArchgenError):
            continue  # a note of another form says nothing that archgen can use
    return None
