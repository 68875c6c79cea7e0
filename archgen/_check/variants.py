"""The evidence within one file that some of its units are meant for other GPUs. docs/excuses.md lists it."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import PurePath

from archgen._base.phrases import listed
from archgen._catalog.architectures import architectures
from archgen._catalog.libraries import is_nvidia_kernel
from archgen._check.files import FileVerdict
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
    Role,
    targets_of,
)
from archgen._model.facts import FileFacts, NvidiaLibrary, UnitFacts, UnitGroup
from archgen._model.findings import Excuse, ExcuseKind, Finding

# Two or three digits: CUB names its namespace after __CUDA_ARCH__, as in CUB_300001_SM_800, in any object.
_TARGET_IN_NAME = re.compile(r"(?i)(?<![a-z])sm_?(\d{2,3})(?!\d)")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


class Variants:
    """For one file on one GPU. The file's *common code* is the units with cubins for the most generations."""

    def __init__(self, verdict: FileVerdict) -> None:
        self._gpu = verdict.gpu
        self._file = verdict.file
        self._loads = verdict.loads

    def excuse(self, finding: Finding) -> Excuse | None:
        """One that holds for all of the finding's units."""
        group = finding.group
        if finding.cause is Cause.EMPTIED:
            evidence = "it was emptied as a variant for other GPUs, and the file has a cubin for this one"
            return Excuse(ExcuseKind.PRUNED, evidence) if self.has_cubin else None
        if group is None:
            return None
        if self._file.nvidia:
            return self._of_nvidias_unit(finding, group, self._file.nvidia)
        if not self._has_common_code:
            return None
        if group.role in OUTSIDE_SECTIONS:
            return self._of_a_unit_outside_the_sections(finding, group)
        if finding.cause not in NOTHING_FITS:
            return None
        if is_specific(group):
            evidence = f"it has only {listed(group.cubins)}, and the file's common code serves this GPU"
            return Excuse(ExcuseKind.SPECIFIC_TARGETS, evidence)
        if self._is_for_newer_gpus(group) and not self._is_mostly_for_newer_gpus:
            lowest = group.lowest_capability
            evidence = f"it is built for {lowest} and up, and the file's common code serves this GPU"
            return Excuse(ExcuseKind.NEWER_GPUS, evidence)
        return None

    def excuse_by_name(self, finding: Finding, unit: UnitFacts) -> Excuse | None:
        """A name only confirms what the targets show: that the unit is built for one generation alone."""
        group = finding.group
        if group is None or self._file.nvidia or finding.cause not in NOTHING_FITS:
            return None
        if self._has_common_code and _names_its_target(unit.identity, group):
            evidence = f"it has only {listed(group.cubins)}, and its name says so"
            return Excuse(ExcuseKind.NAMED_VARIANT, evidence)
        return None

    @cached_property
    def has_cubin(self) -> bool:
        """Whether some unit has a cubin for this GPU, whatever the driver says to it."""
        return any(group.has_code and load.chose(Kind.CUBIN) for group, load in self._loads.items())

    @cached_property
    def _has_common_code(self) -> bool:
        """Whether some unit fits this GPU that spans as many generations as any that does not."""
        unserved = [group for group, load in self._loads.items() if load.cause in NOTHING_FITS]
        widest = max((_generations(group) for group in unserved if not is_specific(group)), default=0)
        return any(
            load.image and group.has_code and _generations(group) >= widest
            for group, load in self._loads.items()
        )

    def _is_for_newer_gpus(self, group: UnitGroup) -> bool:
        return group.lowest_capability is not None and group.lowest_capability > self._gpu.capability

    @cached_property
    def _is_mostly_for_newer_gpus(self) -> bool:
        """If so, the file is not meant for this GPU, and what loads is likely to be a dependency's code."""
        newer_units = served_units = 0
        for group in own_groups(self._file, self._loads):
            if self._loads[group].image:
                served_units += len(group.units)
            elif self._is_for_newer_gpus(group) and not is_specific(group):
                newer_units += len(group.units)
        return newer_units > served_units

    def _of_a_unit_outside_the_sections(self, finding: Finding, group: UnitGroup) -> Excuse | None:
        if not self.has_cubin:
            return None
        where = "outside the fat binary sections, where the program chooses what to load"
        # PTX beside cubins for several generations is a fallback, and not meant to be compiled at run time.
        if finding.cause is Cause.NEEDS_JIT and _generations(group) < 2:
            return Excuse(ExcuseKind.COMPILED_BY_DESIGN, f"it is PTX {where}")
        if finding.cause is Cause.LTO_ONLY:
            return Excuse(ExcuseKind.COMPILED_BY_DESIGN, f"it is LTO-IR {where}")
        if finding.cause in NOTHING_FITS:
            return Excuse(ExcuseKind.LOADED_BY_PROGRAM, f"it lies {where}")
        return None

    def _of_nvidias_unit(self, finding: Finding, group: UnitGroup, library: NvidiaLibrary) -> Excuse | None:
        identified = f"the file is part of {library.product} ({self._file.nvidia_evidence})"
        if group.role is Role.TEXT:
            return Excuse(ExcuseKind.NVIDIA_VARIANT, f"{identified}, whose PTX text only probes the hardware")
        is_spare_lto = finding.cause is Cause.LTO_ONLY and group not in self._best_common_code
        if library.use == "compiles" and (finding.cause in CURED_BY_COMPILING or is_spare_lto):
            return Excuse(ExcuseKind.COMPILED_BY_DESIGN, f"{identified}, which compiles at run time")
        if group not in self._best_common_code:
            return Excuse(ExcuseKind.NVIDIA_VARIANT, f"{identified}, which chooses its units at run time")
        # A library that was pruned for other GPUs may well have served this one before.
        was_pruned = any(not other.images for other in self._loads)
        if library.use == "optional" and finding.cause is not Cause.CUDA_TOO_NEW and not was_pruned:
            return Excuse(ExcuseKind.NVIDIA_ON_REQUEST, f"{identified}, which is used only on request")
        return None

    @cached_property
    def _best_common_code(self) -> set[UnitGroup]:
        """The common units of NVIDIA's library that fare best. If even they do not load, nothing does."""
        groups = [group for group in self._loads if group.images and group.role is not Role.TEXT]
        in_sections = [group for group in groups if group.role not in OUTSIDE_SECTIONS]
        if any(group.has_code for group in in_sections):
            groups = in_sections
        if self._file.nvidia and self._file.nvidia.use != "compiles":
            widest = max(map(_generations, groups), default=0)
            groups = [group for group in groups if _generations(group) == widest]
        ranks = {group: _rank(self._loads[group]) for group in groups if group.has_code}
        best = min(ranks.values(), default=0)
        return {group for group, rank in ranks.items() if rank == best}


def own_groups(file: FileFacts, groups: Iterable[UnitGroup]) -> list[UnitGroup]:
    """The groups with code, without those that came from NVIDIA's static libraries, such as NCCL's."""
    return [group for group in groups if group.has_code and (file.nvidia or not _has_nvidias_kernels(group))]


def _has_nvidias_kernels(group: UnitGroup) -> bool:
    kernels = [kernel for unit in group.units for kernel in unit.kernels]
    return bool(kernels) and all(map(is_nvidia_kernel, kernels))


def is_specific(group: UnitGroup) -> bool:
    """Whether all of its cubins are for `a` or `f` targets."""
    return bool(group.cubins) and all(cubin.suffix for cubin in group.cubins)


def is_named_for_its_target(file: FileFacts) -> bool:
    """Whether all of a file's code is for one generation, which its name or its folder's gives."""
    name = "/".join(PurePath(file.location.path).parts[-2:])
    return file.has_code and all(_names_its_target(name, group) for group in file.groups if group.has_code)


def _generations(group: UnitGroup) -> int:
    return len({cubin.capability.major for cubin in group.cubins})


def _names_its_target(name: str, group: UnitGroup) -> bool:
    """`sm75_kernel.cu` does for sm_75, and `volta_gemm.cu` for sm_70; `voltage.cu` does for nothing."""
    if _generations(group) != 1:
        return False
    capabilities = {target.capability for target in targets_of(group.images, Kind.CUBIN)}
    numbers = {f"{capability.major}{capability.minor}" for capability in capabilities}
    generations = {architectures()[known].name.lower() for known in capabilities & architectures().keys()}
    words = {word.lower() for word in _WORD.findall(name)}
    return bool(numbers.intersection(_TARGET_IN_NAME.findall(name)) or generations & words)


def _rank(load: Load) -> int:
    """How near a unit comes to loading; 0 is best."""
    if load.outcome in NATIVE:
        return 0
    if load.cause is Cause.CUDA_TOO_NEW:
        return 1
    if load.outcome is Outcome.JIT:
        return 2
    return 3 if load.cause in OLD_DRIVER else 4
