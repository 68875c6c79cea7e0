"""What a file's strings show: the libraries that it opens and calls, and whether it is a compiler."""

import re
from collections.abc import Iterable, Iterator

from archgen._binary.formats.layout import Layout
from archgen._binary.units.reader import Binary
from archgen._catalog.libraries import base_name, names_of_library, nvidia_library_named, version_in
from archgen._model.facts import RuntimeCompiler
from archgen._model.versions import Release, parse_release

MATHS_BITCODE = "libdevice.10.bc"  # which every compiler for NVIDIA GPUs links

NVRTC_PTX = "nvrtcGetPTX"
NVRTC_CUBIN = "nvrtcGetCUBIN"

_OPENED_BY_NAME = re.compile(
    rb"lib(?:(?:cudart|cublas(?:Lt)?|cudnn|nvrtc|nvJitLink)\.so(?:\.\d+)?|device\.10\.bc)(?=\0)"
)
_DRIVER_CALLS = re.compile(rb"cu(?:ModuleLoad|LibraryLoad|LinkAdd)")
_NVRTC_CALLS = re.compile(rb"nvrtcGet(?:PTX|CUBIN)")
_RELEASE = re.compile(rb"Cuda compilation tools, release (\d{1,2}\.\d{1,2}),")
_PTXAS_NAME = re.compile(r"ptxas(-\w+)?(\.exe)?")
_CHUNK = 1 << 20
_OVERLAP = 64


def libraries_named_in(layout: Layout) -> tuple[str, ...]:
    return tuple(dict.fromkeys(match[0].decode() for match in _matches(layout, _OPENED_BY_NAME)))


def calls_in(layout: Layout, libraries: Iterable[str]) -> tuple[str, ...]:
    """The telling functions of the driver and NVRTC that a file imports, or names so as to look them up.

    A file need not name the driver's library, as FFmpeg's filters get its functions from another library.
    """
    patterns = [_DRIVER_CALLS]
    if names_of_library("nvrtc", libraries):
        patterns.append(_NVRTC_CALLS)
    imports = " ".join(layout.imports()).encode(errors="replace")
    calls: set[bytes] = set()
    for pattern in patterns:
        calls.update(pattern.findall(imports))
        calls.update(match[0] for match in _matches(layout, pattern))
    return tuple(sorted(name.decode() for name in calls))


def compiler_in(binary: Binary) -> RuntimeCompiler | None:
    file_name = base_name(binary.location.path)
    name = binary.own_name or file_name
    library = nvidia_library_named(name)
    # NVRTC's own name has only the major version, and that of its built-ins has both.
    if library and library.stem == "nvrtc-builtins" and (version := version_in(name)):
        return RuntimeCompiler("NVRTC", Release(*version))
    if binary.layout and _PTXAS_NAME.fullmatch(file_name):
        for match in _matches(binary.layout, _RELEASE):
            return RuntimeCompiler("ptxas", parse_release(match[1].decode()))
    return None


def _matches(layout: Layout, pattern: re.Pattern[bytes]) -> Iterator[re.Match[bytes]]:
    for section in layout.sections:
        if section.name == ".data" or section.name.startswith((".rodata", ".rdata")):  # as in .rodata.str1.1
            for start in range(0, section.size, _CHUNK):
                yield from pattern.finditer(layout.source.peek(section.offset + start, _CHUNK + _OVERLAP))
