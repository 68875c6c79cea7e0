"""A script that asks the CUDA driver and prints JSON. It needs only the standard library.

It runs in a process of its own, so that its timings are a fresh start's and CUDA stays out of the caller.
"""

import ctypes
import json
import sys
import time
import uuid

_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*


def probe(answer: dict[str, object], *, with_context: bool) -> None:
    cuda = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")

    def call(function: str, *arguments: object) -> float:
        start = time.perf_counter()
        if code := getattr(cuda, function)(*arguments):
            answer["code"] = code
            raise OSError(f"{function} gave error {code}")
        return time.perf_counter() - start

    def number(function: str, *arguments: object) -> int:
        result = ctypes.c_int()
        call(function, ctypes.byref(result), *arguments)
        return result.value

    answer["init_seconds"] = call("cuInit", 0)
    answer["level"] = number("cuDriverGetVersion")
    handles = [number("cuDeviceGet", index) for index in range(number("cuDeviceGetCount"))]
    devices = []
    for handle in handles:
        name, identity = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
        call("cuDeviceGetName", name, len(name), handle)
        call("cuDeviceGetUuid", identity, handle)
        capability = [number("cuDeviceGetAttribute", part, handle) for part in (_MAJOR, _MINOR)]
        devices.append(
            [name.value.decode(errors="ignore"), f"GPU-{uuid.UUID(bytes=identity.raw)}", capability]
        )
    answer["devices"] = devices
    if with_context and handles:
        answer["context_seconds"] = call(
            "cuDevicePrimaryCtxRetain", ctypes.byref(ctypes.c_void_p()), handles[0]
        )


if __name__ == "__main__":
    found: dict[str, object] = {}
    try:
        probe(found, with_context="--context" in sys.argv)
    except (OSError, AttributeError) as error:
        found["error"] = str(error)
    json.dump(found, sys.stdout)
