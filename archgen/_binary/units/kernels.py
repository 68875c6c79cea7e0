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
from archgen._model.facts import Kernel

_BYTES_AHEAD = 64 << 20  # how much may be decompressed before the caller asks for it

# For each kernel's name, and each target that it is compiled for: the size and the kind of its code.
_Bodies = dict[str, dict[Target, tuple[int, Body]]]


def kernels_in(units: Iterable[Unit]) -> Iterator[Kernel]:
    """Yield the kernels in these units' cubins, a unit at a time."""
    current_unit: Unit | None = None
    bodies: _Bodies = {}
    for unit, entry, data in _cubins(units):
        if current_unit and unit is not current_unit:
            yield from _kernels(current_unit, bodies)
            bodies = {}
        current_unit = unit
        target = entry.image.target
        for name, code in Cubin(data).kernel_code().items():
            bodies.setdefault(name, {})[target] = len(code), body_of(code, target.capability)
    if current_unit:
        yield from _kernels(current_unit, bodies)


def _kernels(unit: Unit, bodies: _Bodies) -> Iterator[Kernel]:
    unit_name = unit.name
    for name, by_target in bodies.items():
        sizes = {target: by_target[target][0] for target in sorted(by_target)}
        yield Kernel(name=name, unit=unit_name, bytes=sizes, stub_on=_stub_targets(by_target))


def _stub_targets(by_target: dict[Target, tuple[int, Body]]) -> tuple[Target, ...]:
    """The targets on which a kernel does no work, though it does on some other target."""
    largest_real = max((size for size, body in by_target.values() if body is Body.REAL), default=0)
    if not largest_real:
        return ()
    stubs = []
    for target, (size, body) in by_target.items():
        # A lone call may be a kernel's whole work where it was not inlined, so it must be much smaller too.
        if body is Body.NOTHING or (body is Body.ONLY_CALLS and 2 * size <= largest_real):
            stubs.append(target)
    return tuple(sorted(stubs))


def _cubins(units: Iterable[Unit]) -> Iterator[tuple[Unit, Entry, bytes]]:
    """Yield each cubin of these units, decompressed and in order.

    Decompressing is most of the work and releases the GIL, so other threads do it a little ahead.
    """
    queue: deque[tuple[Unit, Entry, Future[bytes]]] = deque()
    queued_bytes = 0
    with ThreadPoolExecutor(2) as pool:
        for unit in units:
            for entry in unit.container.entries:
                if entry.image.target.kind is not Kind.CUBIN:
                    continue
                stored = unit.host.layout.source.read(entry.payload.offset, entry.payload.size, "an image")
                queue.append((unit, entry, pool.submit(unpack_whole, stored, entry.payload)))
                queued_bytes += entry.payload.image_size
                while queued_bytes > _BYTES_AHEAD:
                    _, oldest_entry, _ = queue[0]
                    queued_bytes -= oldest_entry.payload.image_size
                    yield _wait_for(*queue.popleft())
        while queue:
            yield _wait_for(*queue.popleft())


def _wait_for(unit: Unit, entry: Entry, data: Future[bytes]) -> tuple[Unit, Entry, bytes]:
    return unit, entry, data.result()
