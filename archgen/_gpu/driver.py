"""Run the driver probe, and parse what it says."""

import json
import os
import subprocess
import sys
from typing import NamedTuple

from archgen._catalog.cuda_errors import CudaError, error_with_code
from archgen._model.versions import Capability, Release

_SCRIPT = os.path.join(os.path.dirname(__file__), "driver_probe.py")
_TIMEOUT = 120


class Device(NamedTuple):
    name: str
    uuid: str
    capability: Capability


class Probe(NamedTuple):
    devices: tuple[Device, ...] = ()
    level: Release | None = None
    init_seconds: float = 0.0
    context_seconds: float = 0.0
    error: str = "no device"
    known_error: CudaError | None = None


def probe_driver(*, every_gpu: bool = False, with_context: bool = False) -> Probe:
    # With the cache off, cuInit does not create the cache's folder: asking changes nothing.
    environment = os.environ | {"CUDA_CACHE_DISABLE": "1"}
    if every_gpu:
        environment.pop("CUDA_VISIBLE_DEVICES", None)
    command = [sys.executable, "-I", "-S", _SCRIPT, *["--context"] * with_context]
    try:
        answer = json.loads(
            subprocess.run(command, env=environment, capture_output=True, timeout=_TIMEOUT).stdout
        )
    except subprocess.TimeoutExpired:
        return Probe(error=f"the driver did not answer in {_TIMEOUT} s")
    except (OSError, ValueError):
        return Probe(error="the driver crashed when it was asked")
    devices = tuple(
        Device(name, uuid, Capability(*numbers)) for name, uuid, numbers in answer.pop("devices", ())
    )
    if known := error_with_code(answer.pop("code", 0)):
        answer |= {"error": f"{answer['error']}. {known.cause}", "known_error": known}
    level = answer.pop("level", None)
    return Probe(devices, Release(level // 1000, level % 1000 // 10) if level else None, **answer)
