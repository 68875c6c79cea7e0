"""Read a Chrome trace from the PyTorch profiler."""

import json
import math
from typing import Any

from archgen._base.errors import ArchgenError
from archgen._base.text import read_text
from archgen._model.evidence import Span, Trace

_MAX_MIB = 2048

_CALL_CATEGORIES = ("cuda_runtime", "cuda_driver", "runtime", "driver")
_GPU_WORK_CATEGORIES = ("kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset")
_HINT = "give the file that the profiler's export_chrome_trace() writes"


def read_trace(path: str) -> Trace:
    """Read the CUDA calls, the GPU's work and the driver's overheads from a trace file."""
    calls: list[Span] = []
    gpu_work: list[Span] = []
    overheads: list[Span] = []
    spans_by_category = {
        **dict.fromkeys(_CALL_CATEGORIES, calls),
        **dict.fromkeys(_GPU_WORK_CATEGORIES, gpu_work),
        "overhead": overheads,
    }

    def collect_event(json_object: dict[str, Any]) -> object:
        """Keep an event's span, and drop the event as soon as it is parsed: a trace can be gigabytes."""
        if "ph" not in json_object:  # every event has a phase
            return json_object
        spans = spans_by_category.get(str(json_object.get("cat")).lower())
        if json_object["ph"] == "X" and spans is not None:  # phase X is an event with a duration
            spans.append(_span(json_object))
        return None

    try:
        # The parser is not strict, because the profiler has written control characters into names.
        document = json.loads(read_text(path, _MAX_MIB), object_hook=collect_event, strict=False)
    except json.JSONDecodeError as error:
        raise ArchgenError(
            f"not valid JSON: {error.msg}", place=f"{path}:{error.lineno}", hint=_HINT
        ) from None
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ArchgenError(f"an event is malformed: {error}", place=path, hint=_HINT) from None
    events = document.get("traceEvents") if isinstance(document, dict) else document
    if not isinstance(events, list):
        raise ArchgenError("not a Chrome trace: it has no traceEvents", place=path, hint=_HINT)
    return Trace(
        calls=tuple(sorted(calls)), gpu_work=tuple(sorted(gpu_work)), overheads=tuple(sorted(overheads))
    )


def _span(event: dict[str, Any]) -> Span:
    # A trace gives times in microseconds.
    start = float(event["ts"]) / 1e6
    length = float(event["dur"]) / 1e6
    if not math.isfinite(start + length) or length < 0:
        raise ValueError(f"it starts at {event['ts']} and lasts {event['dur']}")
    thread = f"{event.get('pid')}/{event.get('tid')}"
    return Span(start=start, end=start + length, name=str(event.get("name")), thread=thread)
