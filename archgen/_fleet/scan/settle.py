"""From one sighting to a GPU of the fleet, or to the question that stands in the way."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from archgen._base.errors import ArchgenError
from archgen._catalog.architectures import is_tegra, same_chip
from archgen._catalog.drivers import meets, paired_floor
from archgen._catalog.gpus import Model, host_cpu, model_of_pci_id
from archgen._catalog.toolkits import releases
from archgen._fleet.names import Names
from archgen._fleet.scan.records import NO_GPU, GpuRecord, Note
from archgen._fleet.scan.signs import is_another_makers
from archgen._model.fleet import Gpu, parse_cpu
from archgen._model.versions import Capability, Release


class Question(NamedTuple):
    fact: str
    hint: str
    others_may_answer: bool = True  # by naming the same host's GPUs


def settle(seen: GpuRecord, names: Names, notes: list[Note]) -> Gpu | Question | None:
    """None: it is known to be no NVIDIA GPU. The Gpu has no count of its own."""
    aliased = names.is_alias(seen.name)
    if aliased and NO_GPU.fullmatch(names.meaning(seen.name)):
        return None
    if not seen.pci_id and is_another_makers(names.meaning(seen.name)):
        notes.append(Note("left out, as it is not an NVIDIA GPU", seen.name))
        return None
    if seen.doubt and not aliased:
        return Question(seen.doubt, f"{_alias(seen.name)}; for no GPU, MODEL is none")

    fuller = _agreed(names.find(name) for name in seen.fuller_names if not names.two_meanings(name))
    named = fuller or names.find(seen.name)
    # A vGPU may borrow another card's name, but not its PCI id. An alias is the user's last word.
    by_id = None if aliased else model_of_pci_id(seen.pci_id)
    capability = seen.capability or next((model.capability for model in (by_id, named) if model), None)
    if capability is None:
        return _which_model(seen.name, names)
    if not (seen.capability or by_id or fuller or seen.from_driver) and (
        fact := names.two_meanings(seen.name)
    ):
        return Question(fact, _alias(seen.name))
    if named and named.nvml_misreports and not seen.from_cuda and capability != named.capability:
        said = f"nvidia-smi says {capability}, but is known to be wrong; using {named.capability}"
        notes.append(Note(said, seen.name))
        capability = named.capability
    elif named and seen.capability and not by_id and names.contradiction(seen.name, capability):
        fact = f"is {named.capability} in the catalogue, but {capability} here"
        if not seen.from_driver:
            hint = "correct it, or give --column capability=none; if it is right, "
            hint += _alias(seen.name, capability)
            return Question(f"{seen.name} {fact}", hint, others_may_answer=False)
        notes.append(Note(f"it {fact}; using {capability}, as the driver gave it", seen.name))

    model = next((each for each in (named, by_id) if each and same_chip(each.capability, capability)), None)
    name = model.name if model else seen.name.rstrip(". ") or str(capability)
    if aliased and name == str(capability):
        name = seen.name
    cpu = host_cpu(by_id if by_id and by_id.cpu else model, capability)
    gpu = Gpu(name, capability, 0, driver=seen.driver, cpu=stated_cpu(seen, notes) or cpu)
    return gpu._replace(cuda_compat=seen.cuda_level) if _is_raised(gpu, seen.cuda_level) else gpu


def stated_cpu(seen: GpuRecord, notes: list[Note]) -> str | None:
    if seen.cpu:
        with suppress(ArchgenError):
            return parse_cpu(seen.cpu)
        notes.append(Note(f"its host's CPU, {seen.cpu}, is not one that a fleet file can state", seen.name))
    return None


def _is_raised(gpu: Gpu, level: Release | None) -> bool:
    """A CUDA level above the driver's own is a compatibility package, or all that a Jetson reveals."""
    if level is None or (level not in releases() and level < max(releases())):
        return False
    floor = paired_floor(level)
    # A branch's first builds report its level while their numbers are still below the release's.
    if gpu.driver and floor.linux and not is_tegra(gpu.capability):
        return gpu.driver.parts[0] < floor.linux.parts[0]
    return not meets(gpu, floor)


def _agreed(models: Iterable[Model | None]) -> Model | None:
    """A model's own name is preferred to its architecture's."""
    found = sorted(filter(None, models), key=lambda model: model.name.isalpha())
    return found[0] if len({model.capability for model in found}) == 1 else None


def _which_model(name: str, names: Names) -> Question:
    if name:
        try:
            names.identify(name)
        except ArchgenError as error:
            suggestion = re.match(r"did you mean .*\? ", error.hint)
            return Question(error.fact, (suggestion[0] if suggestion else "") + _alias(name))
    return Question("a GPU has no model name", "add the output of nvidia-smi or lspci -nn from there")


def _alias(name: str, meaning: Capability | str = "MODEL") -> str:
    return f"put `aliases: {{{name!r}: {meaning}}}` in a fleet file, and scan with -o FILE"
