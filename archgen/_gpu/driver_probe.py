"""A script that asks the CUDA driver and prints JSON. It needs only the standard library.

It runs in a process of its own, so that it times a fresh start and the caller never loads CUDA.
"""

import ctypes
import json
import sys
import time
import uuid

# CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR
_CAPABILITY_MAJOR = 75
_CAPABILITY_MINOR = 76


def probe(report: dict[str, object], *, with_context: bool) -> None:
    """Fill in the report step by step, so that it keeps what was learnt before a call fails."""
    cuda = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")

    def call(function: str, *arguments: object) -> float:
        """Call a function of the driver, and return how many seconds it took."""
        start = time.perf_counter()
        if code := getattr(cuda, function)(*arguments):
            report["code"] = code
            raise OSError(f"{function} gave error {code}")
        return time.perf_counter() - start

    def get_int(function: str, *arguments: object) -> int:
        """Call a function of the driver that returns an int through its first argument."""
        result = ctypes.c_int()
        call(function, ctypes.byref(result), *arguments)
        return result.value

    report["init_seconds"] = call("cuInit", 0)
    report["level"] = get_int("cuDriverGetVersion")
    handles = [get_int("cuDeviceGet", index) for index in range(get_int("cuDeviceGetCount"))]
    devices = []
    for handle in handles:
        name_buffer = ctypes.create_string_buffer(256)
        call("cuDeviceGetName", name_buffer, len(name_buffer), handle)
        uuid_buffer = ctypes.create_string_buffer(16)
        call("cuDeviceGetUuid", uuid_buffer, handle)
        major = get_int("cuDeviceGetAttribute", _CAPABILITY_MAJOR, handle)
        minor = get_int("cuDeviceGetAttribute", _CAPABILITY_MINOR, handle)
        name = name_buffer.value.decode(errors="ignore")
        devices.append([name, f"GPU-{uuid.UUID(bytes=uuid_buffer.raw)}", [major, minor]])
    report["devices"] = devices
    if with_context and handles:
        context = ctypes.c_void_p()
        report["context_seconds"] = call("cuDevicePrimaryCtxRetain", ctypes.byref(context), handles[0])


def main() -> None:
    report: dict[str, object] = {}
    try:
        probe(report, with_context="--context" in sys.argv)
    except (OSError, AttributeError) as error:
        report["error"] = str(error)
    json.dump(report, sys.stdout)


if __name__ == "__main__":
    main()
