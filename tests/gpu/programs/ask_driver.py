"""`ask_driver.py CAPABILITY,... FILE...`: print, as JSON, what the driver would take of each fat binary."""

import ctypes
import json
import sys
from pathlib import Path

CU_JIT_TARGET = 9
WITH_SPECIFIC_CODE = 0x10000  # from 9.0 up, a real GPU also takes its `a` code
# With JIT disabled, the error tells the choice. A cubin for another GPU is chosen, and then found invalid.
CHOICES = {0: "cubin", 300: "cubin", 223: "ptx", 209: "none"}

cuda = ctypes.CDLL("libcuda.so.1")
context = ctypes.c_void_p()
level = ctypes.c_int()
assert cuda.cuInit(0) == 0
assert cuda.cuDriverGetVersion(ctypes.byref(level)) == 0
assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0


def choice(fat_binary, capability):
    target = int(capability.replace(".", ""))
    if target >= 90:
        target += WITH_SPECIFIC_CODE
    options = (ctypes.c_int * 1)(CU_JIT_TARGET)
    values = (ctypes.c_void_p * 1)(target)
    error = cuda.cuModuleLoadDataEx(ctypes.byref(ctypes.c_void_p()), fat_binary, 1, options, values)
    return CHOICES.get(error, f"error {error}")


capabilities, *paths = sys.argv[1:]
choices = {}
for path in paths:
    choices[path] = {number: choice(Path(path).read_bytes(), number) for number in capabilities.split(",")}
print(json.dumps({"level": f"{level.value // 1000}.{level.value % 1000 // 10}", "choices": choices}))
