"""One package on one GPU."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from archgen._audit.evidence import File
from archgen._audit.owners import Owner
from archgen._catalog.drivers import Floor, highest
from archgen._check.judge import Verdict
from archgen._model.code import Outcome
from archgen._model.findings import FOR_AUDIT, Finding
from archgen._model.fleet import Gpu
from archgen._model.location import Location

_NEARLY_ALL = 0.8


class Installed(NamedTuple):
    """A package, and what one GPU makes of each of its files."""

    owner: Owner
    gpu: Gpu
    files: Sequence[File]
    verdicts: dict[Location, Verdict]

    @property
    def is_nvidia_s(self) -> bool:
        return all(file.judgement.vendor for file in self.files if file.judgement.has_code) and any(
            file.judgement.vendor for file in self.files
        )

    def real_findings(self) -> list[Finding]:
        found = (each for verdict in self.verdicts.values() for each in verdict.findings)
        return [each for each in found if not FOR_AUDIT.excuses(each.sign, each.code, each.outcome)]

    def floor(self) -> Floor | None:
        in_use = (
            file for file in self.files if not file.judgement.vendor or file.judgement.vendor.use != "tool"
        )
        return highest(
            self.verdicts[file.location].floor for file in in_use if file.location in self.verdicts
        )

    def is_whole(self, findings: list[Finding]) -> bool:
        """Whether they take in nearly all of the code in the libraries that are meant for this GPU."""
        real, units = {each.location for each in self.real_findings()}, Counter[Location]()
        for each in findings:
            units[each.location] += len(each.units)
        meant = [
            file
            for file in self.files
            if file.location in real or self.verdicts.get(file.location, Verdict()).native
        ]
        taken_in = sum(
            file.code_bytes
            * (self.is_all_of(file.location, findings) or units[file.location] / max(file.judgement.units, 1))
            for file in meant
        )
        return taken_in >= _NEARLY_ALL * sum(file.code_bytes for file in meant)

    def is_all_of(self, location: Location, findings: list[Finding]) -> bool:
        verdict, here = self.verdicts[location], [each for each in findings if each.location == location]
        if here and any(file.judgement.vendor for file in self.files if file.location == location):
            return (
                True  # of NVIDIA's libraries, only the common code is reported, and nothing runs without it
            )
        compiles_the_rest = any(each.outcome is Outcome.JIT for each in verdict.findings)
        return bool(here) and not verdict.native and (here[0].outcome is Outcome.JIT or not compiles_the_rest)
