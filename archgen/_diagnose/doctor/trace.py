"""Findings in a profiler trace: where the time inside CUDA calls goes."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from statistics import median
from typing import NamedTuple

from archgen._diagnose.doctor.machine import SLOW_START_SECONDS
from archgen._model.evidence import DoctorFinding, Span, Trace

_LOADING = re.compile(r"cu(da)?(Module|Library)Load|.*(Module|Function) Loading|Driver Compiler")
_BLOCKING_MEMORY = re.compile(
    r"cu(da|Mem)(Malloc|Alloc|Free|HostAlloc|HostRegister|HostUnregister)(?!.*Async)"
)
_LAUNCH = re.compile(r".*Launch")
_MEANT_TO_WAIT = re.compile(r"Synchronize|Memcpy")

# Limits for a single call.
_SLOW_CALL_SECONDS = 0.005
_VERY_SLOW_CALL_SECONDS = 0.1
_CONTENTION_SLOWDOWN = 1.4  # how many times longer than usual it takes beside another thread's call

# Limits for many calls together. Where there is also a share of the whole trace, both must be reached.
_LOADING_SECONDS = 0.2
_LOADING_SHARE = 0.1
_STALLED_SECONDS = 0.05
_SLOW_CALLS_SECONDS = 1.0
_SLOW_CALLS_SHARE = 0.1
_CONTENTION_SECONDS = 0.01
_CONTENTION_SHARE = 0.05

_USE_A_POOL = "allocate from a memory pool (cudaMallocAsync, or the framework's caching allocator)"


class _CoveredTime:
    """The time that some spans cover. A moment at which they overlap counts once."""

    def __init__(self, spans: Iterable[Span]) -> None:
        # Merge the spans into intervals that do not overlap.
        self._starts: list[float] = []
        self._ends: list[float] = []
        for span in sorted(spans):
            if self._ends and span.start <= self._ends[-1]:
                self._ends[-1] = max(self._ends[-1], span.end)
            else:
                self._starts.append(span.start)
                self._ends.append(span.end)
        lengths = [end - start for start, end in zip(self._starts, self._ends, strict=True)]
        self._totals = [0.0, *accumulate(lengths)]  # item n is the length of the first n intervals
        self.seconds = self._totals[-1]

    def seconds_within(self, span: Span) -> float:
        return self._seconds_before(span.end) - self._seconds_before(span.start)

    def _seconds_before(self, moment: float) -> float:
        intervals_begun = bisect_right(self._starts, moment)
        if not intervals_begun:
            return 0.0
        seconds_after = max(0.0, self._ends[intervals_begun - 1] - moment)
        return self._totals[intervals_begun] - seconds_after


class _Timeline(NamedTuple):
    """A trace, with the values that several findings need."""

    calls: tuple[Span, ...]
    overheads: tuple[Span, ...]
    gpu_busy: _CoveredTime
    seconds: float  # from the first call to the end of the last call or GPU work


class _Slowdown(NamedTuple):
    """How much slower one CUDA function is while another thread is in a CUDA call."""

    lost_seconds: float  # the first field, so that slowdowns sort by it
    function: str
    calls: int
    median_seconds: float
    usual_seconds: float


def findings_in(trace: Trace) -> Iterator[DoctorFinding]:
    """Yield the findings in a trace, which must hold at least one call."""
    end = max(span.end for span in (*trace.calls, *trace.gpu_work))
    timeline = _Timeline(
        calls=trace.calls,
        overheads=trace.overheads,
        gpu_busy=_CoveredTime(trace.gpu_work),
        seconds=end - trace.calls[0].start,
    )
    yield from _slow_first_call(timeline)
    yield from _module_loads(timeline)
    yield from _stalled_memory_calls(timeline)
    yield from _slow_memory_calls(timeline)
    yield from _contention(timeline)


def _slow_first_call(timeline: _Timeline) -> Iterator[DoctorFinding]:
    call = timeline.calls[0]
    seconds = _length(call) - timeline.gpu_busy.seconds_within(call)
    if seconds >= SLOW_START_SECONDS:
        yield DoctorFinding(
            kind="slow-first-call",
            title="The first CUDA call is slow",
            evidence=(f"{call.name} took {_time_text(seconds)} with the GPU idle",),
            remedy=(
                "`archgen doctor -- COMMAND` on that machine tells JIT from a driver that is slow to start"
            ),
            seconds=round(seconds, 3),
        )


def _module_loads(timeline: _Timeline) -> Iterator[DoctorFinding]:
    loads = [span for span in (*timeline.calls, *timeline.overheads) if _LOADING.match(span.name)]
    # Older profilers do not name a load; it shows as a launch that takes long with the GPU idle.
    loads += _slow_calls_with_idle_gpu(timeline, _LAUNCH)
    seconds = _CoveredTime(loads).seconds
    if seconds >= max(_LOADING_SECONDS, _LOADING_SHARE * timeline.seconds):
        yield DoctorFinding(
            kind="module-loads",
            title="Time goes into loading modules",
            evidence=(f"{_time_text(seconds)} in {len(loads):,} loads; {_describe_longest(loads)}",),
            remedy=(
                "`archgen prove -- COMMAND` tells whether that is JIT;"
                " if not, warm each kernel up at start-up"
            ),
            seconds=round(seconds, 3),
        )


def _stalled_memory_calls(timeline: _Timeline) -> Iterator[DoctorFinding]:
    slow_calls = _slow_calls(timeline.calls, _BLOCKING_MEMORY)
    stalled_calls = [call for call in slow_calls if _gpu_is_mostly_busy(timeline, call)]
    seconds = _CoveredTime(stalled_calls).seconds
    if seconds >= _STALLED_SECONDS:
        busy_seconds = sum(timeline.gpu_busy.seconds_within(call) for call in stalled_calls)
        yield DoctorFinding(
            kind="stalled-memory",
            title="Not JIT: allocations and frees wait for running kernels",
            evidence=(
                _describe_memory_calls(stalled_calls, seconds),
                f"the GPU was busy with earlier work for {_time_text(busy_seconds)} of those calls",
            ),
            remedy=f"{_USE_A_POOL}, and do not empty it while kernels run",
            seconds=round(seconds, 3),
        )


def _slow_memory_calls(timeline: _Timeline) -> Iterator[DoctorFinding]:
    calls = _slow_calls_with_idle_gpu(timeline, _BLOCKING_MEMORY)
    if not calls:
        return
    seconds = _CoveredTime(calls).seconds
    evidence = [_describe_memory_calls(calls, seconds)]
    if threads := {call.thread for call in _overlapping_calls(calls)}:
        evidence.append(f"they overlap across {len(threads)} threads, which wait for each other")
    yield DoctorFinding(
        kind="slow-memory",
        title="Not JIT: allocations and frees are slow with the GPU idle",
        evidence=tuple(evidence),
        remedy=_USE_A_POOL,
        seconds=round(seconds, 3),
    )


def _contention(timeline: _Timeline) -> Iterator[DoctorFinding]:
    calls = [call for call in timeline.calls if not _MEANT_TO_WAIT.search(call.name)]
    overlapping = _overlapping_calls(calls)
    slowdowns = list(_slowdowns(calls, overlapping))
    seconds = sum(slowdown.lost_seconds for slowdown in slowdowns)
    if seconds < max(_CONTENTION_SECONDS, _CONTENTION_SHARE * timeline.seconds):
        return
    evidence = [
        f"{slowdown.function} takes {_time_text(slowdown.median_seconds)} beside another thread's call"
        f" ({slowdown.calls:,} times), against {_time_text(slowdown.usual_seconds)}"
        for slowdown in sorted(slowdowns, reverse=True)[:3]
    ]
    threads = {call.thread for call in overlapping}
    yield DoctorFinding(
        kind="contention",
        title=f"Not JIT: calls overlap across {len(threads)} threads, and wait for each other",
        evidence=tuple(evidence),
        remedy=f"make CUDA calls from fewer threads, or batch launches in CUDA graphs; {_USE_A_POOL}",
        seconds=round(seconds, 3),
    )


def _slowdowns(calls: list[Span], overlapping: set[Span]) -> Iterator[_Slowdown]:
    """Yield the functions whose overlapping calls take markedly longer than their other calls."""
    calls_by_function: dict[str, list[Span]] = {}
    for call in calls:
        if not _LOADING.match(call.name):
            calls_by_function.setdefault(call.name, []).append(call)
    for function, function_calls in calls_by_function.items():
        lengths_together = [_length(call) for call in function_calls if call in overlapping]
        if not lengths_together:
            continue
        if lengths_alone := [_length(call) for call in function_calls if call not in overlapping]:
            usual_seconds = median(lengths_alone)
        else:
            # The function never ran alone, so take the tenth percentile of its calls as usual.
            usual_seconds = sorted(lengths_together)[len(lengths_together) // 10]
        median_seconds = median(lengths_together)
        if median_seconds >= _CONTENTION_SLOWDOWN * usual_seconds:
            yield _Slowdown(
                lost_seconds=sum(lengths_together) - usual_seconds * len(lengths_together),
                function=function,
                calls=len(lengths_together),
                median_seconds=median_seconds,
                usual_seconds=usual_seconds,
            )


def _slow_calls(calls: Iterable[Span], name: re.Pattern[str]) -> list[Span]:
    return [call for call in calls if _length(call) >= _SLOW_CALL_SECONDS and name.match(call.name)]


def _slow_calls_with_idle_gpu(timeline: _Timeline, name: re.Pattern[str]) -> list[Span]:
    """All such calls if together they take long enough to matter, or else only the very slow ones."""
    # The trace's first call is left out, because it may have created the context.
    slow_calls = _slow_calls(timeline.calls[1:], name)
    calls = [call for call in slow_calls if not _gpu_is_mostly_busy(timeline, call)]
    if _CoveredTime(calls).seconds >= max(_SLOW_CALLS_SECONDS, _SLOW_CALLS_SHARE * timeline.seconds):
        return calls
    return [call for call in calls if _length(call) >= _VERY_SLOW_CALL_SECONDS]


def _gpu_is_mostly_busy(timeline: _Timeline, call: Span) -> bool:
    return timeline.gpu_busy.seconds_within(call) >= _length(call) / 2


def _overlapping_calls(calls: list[Span]) -> set[Span]:
    """The calls that run at the same time as a call from another thread of the same process."""
    overlapping = set()
    last_to_end: dict[str, Span] = {}  # for each process, among the calls seen so far
    for call in calls:
        process = call.thread.partition("/")[0]
        earlier_call = last_to_end.setdefault(process, call)
        if earlier_call.end > call.start and earlier_call.thread != call.thread:
            overlapping |= {call, earlier_call}
        if call.end > earlier_call.end:
            last_to_end[process] = call
    return overlapping


def _length(span: Span) -> float:
    return span.end - span.start


def _describe_memory_calls(calls: list[Span], seconds: float) -> str:
    longest = _describe_longest(calls)
    return f"{_time_text(seconds)} in {len(calls):,} of the calls that allocate or free; {longest}"


def _describe_longest(spans: list[Span]) -> str:
    longest = max(spans, key=_length)
    return f"the longest, {longest.name}, took {_time_text(_length(longest))}"


def _time_text(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f} ms" if seconds >= 0.001 else f"{seconds * 1e6:.1f} us"
