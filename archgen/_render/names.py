"""Kernel names as their source spells them."""

import ctypes
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from archgen._model.ptx import short_name

_LONGEST_NAME = 1 << 16  # the demangler recurses, and a longer name could overflow the stack


def demangled(symbol: str) -> str:
    """The C++ name of a symbol. Without a C++ library here, it lacks template and function arguments."""
    symbol = re.sub(r"^__nv_static_\d+_\w+?_(?=_Z)", "", symbol)  # -rdc prefixes a static kernel's name
    if symbol.startswith("_Z") and len(symbol) < _LONGEST_NAME:
        demangle = _demangler()
        if demangle and (name := demangle(symbol)):
            return name
    return short_name(symbol)


def template_of(name: str) -> str:
    """`at::native::fill` from `void at::native::fill<4, float>(float*)`."""
    name = name.replace("(anonymous namespace)::", "").removeprefix("void ")
    return re.split(r"[<(]", name, maxsplit=1)[0] or name


@cache
def _demangler() -> Callable[[str], str | None] | None:
    """The demangler of the first C++ library that this machine has, if any."""
    for library in ("libstdc++.so.6", "libc++abi.so.1", "libc++abi.dylib"):
        with suppress(OSError, AttributeError):
            return _load_demangler(library)
    return None


def _load_demangler(library: str) -> Callable[[str], str | None]:
    cxa_demangle = ctypes.CDLL(library)["__cxa_demangle"]
    cxa_demangle.restype = ctypes.c_void_p
    free = ctypes.CDLL(None).free
    free.argtypes = [ctypes.c_void_p]

    def demangle(symbol: str) -> str | None:
        pointer = cxa_demangle(symbol.encode(errors="replace"), None, None, None)
        text = ctypes.string_at(pointer).decode(errors="replace") if pointer else None
        free(pointer)
        return text

    return demangle
