"""Tell code that is meant for other GPUs from an object that was built wrong. docs/check.md has the signs."""

import re
from functools import cached_property

from archgen._binary.units.unit import Unit
from archgen._catalog.libraries import VendorLibrary
from archgen._model.code import (
    CURED_BY_COMPILING,
    NATIVE,
    NOTHING_FITS,
    OLD_DRIVER,
    OUTSIDE_SECTIONS,
    Cause,
    Kind,
    Load,
    Outcome,
    Target,
)
from archgen._model.findings import Sign
from archgen._model.fleet import Gpu
from archgen._rule import fits

_ARCHITECTURE_IN_NAME = re.compile(r"(?i)sm_?\d\d|maxwell|pascal|volta|turing|ampere|hopper|blackwell|rubin")


class Signs:
    """For the units of one file on one GPU. A file's common code is the units that span the most majors."""

    def __init__(self, loads: dict[Unit, Load], gpu: Gpu, vendor: VendorLibrary | None) -> None:
        self._loads, self._gpu, self._vendor = loads, gpu, vendor

    def of(self, unit: Unit) -> Sign | None:
        answer = self._loads[unit]
        if answer.cause is Cause.EMPTIED:
            return Sign.EMPTIED if self.has_native_code else None
        if self._vendor:
            return None if unit in self._deciding else Sign.VENDOR
        # PTX beside cubins for several generations is a fallback, and not meant to be compiled at run time.
        by_design = answer.cause is Cause.NEEDS_JIT and _span(unit) < 2
        if unit.role in OUTSIDE_SECTIONS and (by_design or answer.cause in NOTHING_FITS):
            return Sign.OUTSIDE if self._has_common_code and self.has_native_code else None
        if answer.cause not in NOTHING_FITS:
            return None
        if not self._has_common_code:
            return Sign.OPTIONAL if self._is_all_specific else None
        return self._of_a_variant(unit)

    @property
    def has_native_code(self) -> bool:
        return bool(self._native)

    def _of_a_variant(self, unit: Unit) -> Sign | None:
        cubins = _cubins(unit)
        if _is_specific(unit):
            return Sign.SPECIFIC
        if _span(unit) == 1 and _names_an_architecture(unit):
            return Sign.NAMED
        if cubins and all(cubin.capability > self._gpu.capability for cubin in cubins):
            return Sign.NEWER
        if self._has_own_variant or (_span(unit) == 1 and self._has_alternative_to(cubins[0])):
            return Sign.GUESS
        return None

    @cached_property
    def _deciding(self) -> set[Unit]:
        """Those of an NVIDIA library's common units that fare best. If even they do not load, it is real."""
        use = self._vendor.use if self._vendor else ""
        coded = [unit for unit in self._loads if unit.images]
        in_sections = [unit for unit in coded if unit.role not in OUTSIDE_SECTIONS]
        candidates = coded if all(unit.is_empty() for unit in in_sections) else in_sections
        widest = max(map(_span, candidates), default=0)
        common = [unit for unit in candidates if _span(unit) == widest or use == "compiles"]
        for rank in sorted({_rank(self._loads[unit]) for unit in common}):
            best = [unit for unit in common if _rank(self._loads[unit]) == rank]
            if not all(unit.is_empty() for unit in best):
                return set() if _is_by_design(use, self._loads[best[0]].cause) else set(best)
        return set()

    @cached_property
    def _has_common_code(self) -> bool:
        """Whatever the driver says to it: a driver that is too old is a finding of its own."""
        unserved = (unit for unit, answer in self._loads.items() if answer.cause in NOTHING_FITS)
        widest = max((_span(unit) for unit in unserved if not _is_specific(unit)), default=0)
        return any(
            answer.image and _span(unit) >= widest and not unit.is_empty()
            for unit, answer in self._loads.items()
        )

    @cached_property
    def _is_all_specific(self) -> bool:
        return all(_is_specific(unit) or unit.is_empty() for unit in self._loads)

    @cached_property
    def _native(self) -> list[Unit]:
        """One unit for each list of images that has a cubin for this GPU."""
        alike: dict[object, Unit] = {}
        for unit, answer in self._loads.items():
            if answer.chose(Kind.CUBIN) and unit.images not in alike and not unit.is_empty():
                alike[unit.images] = unit
        return list(alike.values())

    @cached_property
    def _has_own_variant(self) -> bool:
        """Not a unit with older PTX, which is general code that was given one cubin."""
        return any(
            len({image.target.capability.major for image in unit.images}) == 1 for unit in self._native
        )

    def _has_alternative_to(self, cubin: Target) -> bool:
        """Nor does such a unit count here."""
        other = Gpu("", cubin.capability)
        return any(
            not any(fits(image.target, other) for image in unit.images)
            for unit in self._native
            if min(image.target.capability for image in unit.images)
            in {each.capability for each in _cubins(unit)}
        )


def _is_by_design(use: str, cause: Cause) -> bool:
    if use == "compiles":
        return cause in CURED_BY_COMPILING
    return use == "tool" or (use == "optional" and cause is not Cause.CUDA_TOO_NEW)


def _rank(answer: Load) -> int:
    if answer.outcome in NATIVE:
        return 0
    if answer.cause is Cause.CUDA_TOO_NEW:
        return 1
    return 2 if answer.outcome is Outcome.JIT else 3 if answer.cause in OLD_DRIVER else 4


def _cubins(unit: Unit) -> list[Target]:
    return [image.target for image in unit.images if image.target.kind is Kind.CUBIN]


def _is_specific(unit: Unit) -> bool:
    return bool(_cubins(unit)) and all(cubin.suffix for cubin in _cubins(unit))


def _span(unit: Unit) -> int:
    return len({cubin.capability.major for cubin in _cubins(unit)})


def _names_an_architecture(unit: Unit) -> bool:
    named = _ARCHITECTURE_IN_NAME.search
    return bool(named(unit.source_name)) or any(map(named, unit.kernels()))
