"""Kernels that load on a GPU and do nothing there, because their body was compiled out for it."""

from collections.abc import Iterator, Sequence

from archgen._base.phrases import listed
from archgen._binary.units.kernels import kernels_in
from archgen._binary.units.reader import Binary
from archgen._model.fleet import Gpu
from archgen._model.ptx import short_name
from archgen._rule.links import loading


def stub_warnings(binary: Binary, gpus: Sequence[Gpu]) -> Iterator[str]:
    """Finding them means decompressing every cubin."""
    stubs = [kernel for kernel in kernels_in(binary.units) if kernel.stub_on]
    where: dict[str, list[Gpu]] = {}
    for gpu in gpus if stubs else ():
        loads = loading(binary.units, gpu).loads
        loaded = {(unit.name, answer.image.target) for unit, answer in loads.items() if answer.image}
        found = (each for each in stubs if any((each.unit, target) in loaded for target in each.stub_on))
        if names := listed((f"{short_name(each.name)} in {each.unit}" for each in found), 3):
            where.setdefault(names, []).append(gpu)
    for names, some in where.items():
        yield f"on {listed(some)}, these kernels are stubs that do nothing or trap: {names}"
