"""What PTX text says of itself, and kernel names as people know them."""

import re

from archgen._model.code import Kind, Target, numbered_target

_MOST_NAME_PARTS = 8


def isa_of(ptx: bytes) -> tuple[int, int] | None:
    """The PTX ISA version in the `.version` directive, if there is one."""
    match = re.search(rb"\.version[ \t]+(\d{1,3})\.(\d{1,3})", ptx)
    return (int(match[1]), int(match[2])) if match else None


def target_of(ptx: bytes) -> Target | None:
    match = re.search(rb"(?m)^[ \t]*\.target[ \t]+(?:sm|compute)_(\d{2,3}[af]?)\b", ptx)
    return numbered_target(Kind.PTX, match[1].decode()) if match else None


def kernels_of(ptx: bytes) -> list[str]:
    return [name.decode() for name in re.findall(rb"\.entry\s+([\w$%]+)", ptx)]


def is_empty(ptx: bytes) -> bool:
    """Whether the PTX has no function and no device data. Text that is not PTX is never called empty."""
    return target_of(ptx) is not None and not re.search(rb"\.(entry|func|global|const)\b", ptx)


def is_whole(ptx: bytes) -> bool:
    """Whether the PTX is complete and not cut short, as far as its own text can show."""
    # Strings and comments may hold braces.
    code = re.sub(rb'(?s)"[^"\n]*"|//[^\n]*|/\*.*?\*/', b"", ptx).rstrip(b"\0 \t\r\n")
    last_line = code.rpartition(b"\n")[2].strip()
    ends_well = last_line.endswith((b"}", b";")) or last_line.startswith((b".file", b".address", b".target"))
    return ends_well and code.count(b"{") == code.count(b"}")


def short_name(symbol: str) -> str:
    """`cub::SortKernel` from a mangled name; template and function arguments would fill the screen."""
    prefix = re.match(r"_Z(N?)", symbol)
    if not prefix:
        return symbol
    is_nested = bool(prefix[1])
    most_parts = _MOST_NAME_PARTS if is_nested else 1
    parts: list[str] = []
    unread = symbol[prefix.end() :]
    while len(parts) < most_parts:
        length = re.match(r"L?([0-9]{1,4})", unread)  # each part starts with its length
        if not length:
            break
        end = length.end() + int(length[1])
        parts.append(unread[length.end() : end])
        unread = unread[end:]
    parts = [part for part in parts if not part.startswith(("_GLOBAL__N", "_INTERNAL"))]
    if len(parts) > 3:
        parts = [parts[0], "...", parts[-1]]
    return "::".join(parts) or symbol
