"""The kernels of some units: how large each is on each target, and where it is only a stub."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from archgen._binary.formats.compression import unpack_whole
from archgen._binary.formats.cubin import Cubin
from archgen._binary.formats.fatbin import Entry
from archgen._binary.formats.machine_code import Body, body_of
from archgen._binary.units.unit import Unit
from archgen._model.code import Kind, Target
from archgen._model.report import Kernel

_BYTES_AHEAD = 64 << 20


def kernels_in(units: Iterable[Unit]) -> Iterator[Kernel]:
    current: Unit | None = None
    bodies: dict[str, dict[Target, tuple[int, Body]]] = {}
    for unit, entry, data in _cubins(units):
        if current and unit is not current:
            yield from _kernels(current, bodies)
            bodies = {}
        current, target = unit, entry.image.target
        for name, code in Cubin(data).kernel_code().items():
            bodies.setdefault(name, {})[target] = len(code), body_of(code, target.capability)
    if current:
        yield from _kernels(current, bodies)


def _kernels(unit: Unit, bodies: dict[str, dict[Target, tuple[int, Body]]]) -> Iterator[Kernel]:
    unit_name = unit.name
    for name, on in bodies.items():
        real = max((size for size, body in on.values() if body is Body.REAL), default=0)
        # A lone call may also be a kernel's whole work, on targets where it was not inlined.
        stubs = (
            target
            for target, (size, body) in on.items()
            if real and (body is Body.NOTHING or (body is Body.ONLY_CALLS and 2 * size <= real))
        )
        yield Kernel(name, unit_name, {target: on[target][0] for target in sorted(on)}, tuple(sorted(stubs)))


def _cubins(units: Iterable[Unit]) -> Iterator[tuple[Unit, Entry, bytes]]:
    """Decompressing is most of the work and frees the interpreter, so other threads do it a little ahead."""
    ahead: deque[tuple[Unit, Entry, Future[bytes]]] = deque()
    waiting = 0
    with ThreadPoolExecutor(2) as pool:
        for unit in units:
            for entry in (each for each in unit.container.entries if each.image.target.kind is Kind.CUBIN):
                stored = unit.host.layout.source.read(entry.payload.offset, entry.payload.size, "an image")
                ahead.append((unit, entry, pool.submit(unpack_whole, stored, entry.payload)))
                waiting += entry.payload.image_size
                while waiting > _BYTES_AHEAD:
                    waiting -= ahead[0][1].payload.image_size
                    yield _finished(*ahead.popleft())
        while ahead:
            yield _finished(*ahead.popleft())


def _finished(unit: Unit, entry: Entry, data: Future[bytes]) -> tuple[Unit, Entry, bytes]:
    return unit, entry, data.result()
