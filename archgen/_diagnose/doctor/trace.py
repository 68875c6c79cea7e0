"""Findings in a profiler trace: where the time inside CUDA calls goes."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from statistics import median
from typing import NamedTuple

from archgen._diagnose.doctor.machine import SLOW_START_SECONDS
from archgen._model.evidence import Finding, Span, Trace

_LOADING = re.compile(r"cu(da)?(Module|Library)Load|.*(Module|Function) Loading|Driver Compiler")
_BLOCKING_MEMORY = re.compile(
    r"cu(da|Mem)(Malloc|Alloc|Free|HostAlloc|HostRegister|HostUnregister)(?!.*Async)"
)
_LAUNCH = re.compile(r".*Launch")
_MEANT_TO_WAIT = re.compile(r"Synchronize|Memcpy")

_LOADING_SECONDS, _LOADING_SHARE = 0.2, 0.1
_SLOW_CALL_SECONDS, _STALLED_SECONDS, _VERY_SLOW_SECONDS = 0.005, 0.05, 0.1
_ADDED_UP_SECONDS, _ADDED_UP_SHARE = 1.0, 0.1
_CONTENDED_SECONDS, _CONTENDED_SHARE, _SLOWDOWN = 0.01, 0.05, 1.4
_POOLS = "allocate from a memory pool (cudaMallocAsync, or the framework's caching allocator)"


class _Covered:
    """The time that some spans cover, each moment counted once."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._starts: list[float] = []
        self._ends: list[float] = []
        for span in sorted(spans):
            if self._ends and span.start <= self._ends[-1]:
                self._ends[-1] = max(self._ends[-1], span.end)
            else:
                self._starts.append(span.start)
                self._ends.append(span.end)
        self._sums = [
            0.0,
            *accumulate(end - start for start, end in zip(self._starts, self._ends, strict=True)),
        ]
        self.seconds = self._sums[-1]

    def within(self, span: Span) -> float:
        return self._until(span.end) - self._until(span.start)

    def _until(self, moment: float) -> float:
        begun = bisect_right(self._starts, moment)
        return self._sums[begun] - max(0.0, self._ends[begun - 1] - moment) if begun else 0.0


class _Timeline(NamedTuple):
    """A trace, with what every finding needs worked out once."""

    calls: tuple[Span, ...]
    overheads: tuple[Span, ...]
    busy: _Covered  # when the GPU was
    seconds: float


def findings(trace: Trace) -> Iterator[Finding]:
    seconds = max(span.end for span in (*trace.calls, *trace.gpu_work)) - trace.calls[0].start
    timeline = _Timeline(trace.calls, trace.overheads, _Covered(trace.gpu_work), seconds)
    for find in (_slow_first_call, _module_loads, _stalled_memory_calls, _slow_memory_calls, _contention):
        yield from find(timeline)


def _length(span: Span) -> float:
    return span.end - span.start


def _slow_with_idle_gpu(trace: _Timeline, kind: re.Pattern[str]) -> list[Span]:
    """The very slow calls, or all slow ones if they add up. The first may have created the context."""
    named = (
        call for call in trace.calls[1:] if _length(call) >= _SLOW_CALL_SECONDS and kind.match(call.name)
    )
    slow = [call for call in named if trace.busy.within(call) < _length(call) / 2]
    if _Covered(slow).seconds >= max(_ADDED_UP_SECONDS, _ADDED_UP_SHARE * trace.seconds):
        return slow
    return [call for call in slow if _length(call) >= _VERY_SLOW_SECONDS]


def _slow_first_call(trace: _Timeline) -> Iterator[Finding]:
    call = trace.calls[0]
    seconds = _length(call) - trace.busy.within(call)
    if seconds >= SLOW_START_SECONDS:
        evidence = f"{call.name} took {_ms(seconds)} with the GPU idle"
        remedy = "`archgen doctor -- COMMAND` on that machine tells JIT from a driver that is slow to start"
        yield Finding(
            "slow-first-call", "The first CUDA call is slow", (evidence,), remedy, round(seconds, 3)
        )


def _module_loads(trace: _Timeline) -> Iterator[Finding]:
    loads = [span for span in (*trace.calls, *trace.overheads) if _LOADING.match(span.name)]
    # Older profilers do not name the load; it shows as a launch that takes long with the GPU idle.
    loads += _slow_with_idle_gpu(trace, _LAUNCH)
    seconds = _Covered(loads).seconds
    if seconds >= max(_LOADING_SECONDS, _LOADING_SHARE * trace.seconds):
        evidence = f"{_ms(seconds)} in {len(loads):,} loads; {_longest(loads)}"
        remedy = (
            "`archgen prove -- COMMAND` tells whether that is JIT; if not, warm each kernel up at start-up"
        )
        yield Finding(
            "module-loads", "Time goes into loading modules", (evidence,), remedy, round(seconds, 3)
        )


def _stalled_memory_calls(trace: _Timeline) -> Iterator[Finding]:
    slow = (
        call
        for call in trace.calls
        if _length(call) >= _SLOW_CALL_SECONDS and _BLOCKING_MEMORY.match(call.name)
    )
    stalled = [call for call in slow if trace.busy.within(call) >= _length(call) / 2]
    seconds = _Covered(stalled).seconds
    if seconds >= _STALLED_SECONDS:
        waited = sum(map(trace.busy.within, stalled))
        evidence = (
            f"{_ms(seconds)} in {len(stalled):,} of the calls that allocate or free; {_longest(stalled)}",
            f"the GPU was busy with earlier work for {_ms(waited)} of those calls",
        )
        remedy = f"{_POOLS}, and do not empty it while kernels run"
        title = "Not JIT: allocations and frees wait for running kernels"
        yield Finding("stalled-memory", title, evidence, remedy, round(seconds, 3))


def _slow_memory_calls(trace: _Timeline) -> Iterator[Finding]:
    if calls := _slow_with_idle_gpu(trace, _BLOCKING_MEMORY):
        seconds = _Covered(calls).seconds
        evidence = [f"{_ms(seconds)} in {len(calls):,} of the calls that allocate or free; {_longest(calls)}"]
        if threads := {call.thread for call in _overlapping(calls)}:
            evidence.append(f"they overlap across {len(threads)} threads, which wait for each other")
        title = "Not JIT: allocations and frees are slow with the GPU idle"
        yield Finding("slow-memory", title, tuple(evidence), _POOLS, round(seconds, 3))


def _contention(trace: _Timeline) -> Iterator[Finding]:
    calls = [call for call in trace.calls if not _MEANT_TO_WAIT.search(call.name)]
    overlapping = _overlapping(calls)
    by_name: dict[str, tuple[list[float], list[float]]] = {}
    for call in calls:
        if not _LOADING.match(call.name):
            by_name.setdefault(call.name, ([], []))[call in overlapping].append(_length(call))
    slowed = []
    for name, (alone, together) in by_name.items():
        # Where a call is never seen alone, its quickest tenth stands in.
        usual = median(alone) if alone else sorted(together)[len(together) // 10]
        if together and median(together) >= _SLOWDOWN * usual:
            slowed.append(
                (sum(together) - usual * len(together), name, len(together), median(together), usual)
            )
    seconds = sum(lost for lost, *_ in slowed)
    if seconds >= max(_CONTENDED_SECONDS, _CONTENDED_SHARE * trace.seconds):
        evidence = (
            f"{name} takes {_ms(slow)} beside another thread's call ({count:,} times), against {_ms(usual)}"
            for _, name, count, slow, usual in sorted(slowed, reverse=True)[:3]
        )
        remedy = f"make CUDA calls from fewer threads, or batch launches in CUDA graphs; {_POOLS}"
        threads = len({call.thread for call in overlapping})
        title = f"Not JIT: calls overlap across {threads} threads, and wait for each other"
        yield Finding("contention", title, tuple(evidence), remedy, round(seconds, 3))


def _overlapping(calls: list[Span]) -> set[Span]:
    """The calls that run at the same time as another thread's in the same process."""
    found = set()
    ending_last: dict[str, Span] = {}
    for call in calls:
        process = call.thread.partition("/")[0]
        other = ending_last.setdefault(process, call)
        if other.end > call.start and other.thread != call.thread:
            found |= {call, other}
        if call.end > other.end:
            ending_last[process] = call
    return found


def _longest(spans: list[Span]) -> str:
    span = max(spans, key=_length)
    return f"the longest, {span.name}, took {_ms(_length(span))}"


def _ms(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f} ms" if seconds >= 0.001 else f"{seconds * 1e6:.1f} us"
