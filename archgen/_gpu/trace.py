"""Read a Chrome trace from the PyTorch profiler."""

import json
import math
from typing import Any

from archgen._base.errors import ArchgenError
from archgen._base.text import read_text
from archgen._model.evidence import Span, Trace

MAX_MIB = 2048

_CALLS = ("cuda_runtime", "cuda_driver", "runtime", "driver")
_GPU_WORK = ("kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset")
_HINT = "give the file that the profiler's export_chrome_trace() writes"


def read_trace(path: str) -> Trace:
    calls, gpu_work, overheads = list[Span](), list[Span](), list[Span]()
    homes = dict.fromkeys(_CALLS, calls) | dict.fromkeys(_GPU_WORK, gpu_work) | {"overhead": overheads}

    def take(event: dict[str, Any]) -> object:
        """Each event is dropped as soon as it is parsed: a trace can be gigabytes."""
        if "ph" not in event:
            return event
        home = homes.get(str(event.get("cat")).lower())
        if event["ph"] == "X" and home is not None:
            start, length = float(event["ts"]) / 1e6, float(event["dur"]) / 1e6
            if not math.isfinite(start + length) or length < 0:
                raise ValueError(f"an event lasts {event['dur']}")
            home.append(
                Span(start, start + length, str(event.get("name")), f"{event.get('pid')}/{event.get('tid')}")
            )
        return None

    try:
        # Not strict: the profiler has written control characters into names.
        document = json.loads(read_text(path, MAX_MIB), object_hook=take, strict=False)
    except json.JSONDecodeError as error:
        raise ArchgenError(
            f"not valid JSON: {error.msg}", place=f"{path}:{error.lineno}", hint=_HINT
        ) from None
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ArchgenError(f"an event is malformed: {error}", place=path, hint=_HINT) from None
    if not isinstance(document.get("traceEvents") if isinstance(document, dict) else document, list):
        raise ArchgenError("not a Chrome trace: it has no traceEvents", place=path, hint=_HINT)
    return Trace(tuple(sorted(calls)), tuple(sorted(gpu_work)), tuple(sorted(overheads)))
