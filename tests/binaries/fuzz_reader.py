"""Coverage-guided fuzzing of the reader: `python tests/binaries/fuzz_reader.py CORPUS -max_total_time=600`.

It needs atheris, and an archgen that is not an editable install, whose loader atheris cannot instrument.
Seed the folder with small libraries, archives, wheels, tar files, conda and Debian packages, saved images
and the files of tests/data.
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["archgen"]):
    import archgen
    from archgen._audit import run  # noqa: F401  # imported late otherwise, and so not instrumented
    from archgen._check.inspection import inspect
    from archgen._fleet.sources import fleet_from_names, with_default_driver
    from archgen._rewrite.editor.session import EditSession
    from archgen._rewrite.prune import DETAIL, prune

FLEET = with_default_driver(fleet_from_names(["T4", "H100"]), "580")


def read(data):
    # The only formats that are told by name
    path = Path(folder, "input.conda" if b"pkg-" in data[:999] else "input.obj")
    path.write_bytes(data)
    archgen.check(path, FLEET, lenient=True, ignore="x.cu")
    archgen.audit(path, FLEET)
    inspect([str(path)], kernels=True)
    with suppress(archgen.ArchgenError):
        prune(EditSession([str(path)], f"{folder}/output", FLEET, DETAIL, include_nvidia=True))


with tempfile.TemporaryDirectory() as folder:
    atheris.Setup(sys.argv, read)
    atheris.Fuzz()
