"""What is no failure, and must not go unsaid."""

from collections.abc import Iterator

from archgen._audit.evidence import MATHS_BITCODE
from archgen._audit.installed import Installed
from archgen._base.phrases import listed
from archgen._catalog.libraries import base_name, vendor_library
from archgen._model.code import Cause
from archgen._model.findings import Finding, Sign

BY_DESIGN = "These compile some code at run time by design, which `archgen prove` can watch"
_ON_REQUEST = "These have no cubin for some rows, and are used only on request"
_OTHER_GPUS = (
    "These also hold code for GPUs other than some rows', which a program has no reason to use there"
)
_LOOSE_IMAGES = (
    "These hold loose cubin or PTX files, which were not judged, as the program chooses among them"
)


class Notes:
    """Each is said once, with all that it applies to."""

    def __init__(self) -> None:
        self._subjects: dict[str, dict[str, None]] = {}
        self._sentences: dict[str, None] = {}

    def add(self, text: str, subject: str) -> None:
        self._subjects.setdefault(text, {})[subject] = None

    def say(self, sentence: str) -> None:
        self._sentences[sentence] = None

    def instead_of(self, installed: Installed, finding: Finding, why: str) -> None:
        self.say(f"{installed.owner.package} {finding.reason}. {why}")

    def loose_images(self, name: str) -> None:
        self.add(_LOOSE_IMAGES, name)

    def of_package(self, installed: Installed) -> None:
        name = installed.owner.package.name
        for how in _compiles_by(installed):
            self.add(BY_DESIGN, f"{name} ({how})")
            break
        for file in installed.files:
            verdict, vendor = installed.verdicts.get(file.location), file.judgement.vendor
            signs = {each.sign for each in verdict.findings} if verdict else set()
            unserved = verdict and not verdict.native
            if vendor and vendor.use == "optional" and signs == {Sign.VENDOR} and unserved:
                self.add(_ON_REQUEST, f"{vendor.product} on {installed.gpu.name}")
            if signs & {Sign.NEWER, Sign.OPTIONAL}:
                self.add(_OTHER_GPUS, f"{base_name(file.location.path)} of {name}")

    def texts(self) -> list[str]:
        return [
            *(f"{text}: {listed(subjects, 8)}." for text, subjects in self._subjects.items()),
            *self._sentences,
        ]


def _compiles_by(installed: Installed) -> Iterator[str]:
    yield from (
        file.compiler.name for file in installed.files if file.compiler and file.compiler.name == "ptxas"
    )
    for file in installed.files:
        verdict, vendor = installed.verdicts.get(file.location), file.judgement.vendor
        by_itself = (Sign.OUTSIDE, *[Sign.VENDOR] * bool(vendor and vendor.use == "compiles"))
        for each in verdict.findings if verdict else ():
            if each.sign in by_itself and each.code in (Cause.NEEDS_JIT, Cause.PTX_TOO_NEW, Cause.LTO_ONLY):
                yield "LTO-IR" if each.code is Cause.LTO_ONLY else "PTX"
    for file in installed.files:
        libraries = filter(None, map(vendor_library, (*file.links, *file.loads)))
        yield from ("NVRTC" for each in libraries if each.stem == "nvrtc")
    yield from ("a compiler of its own" for file in installed.files if MATHS_BITCODE in file.loads)
