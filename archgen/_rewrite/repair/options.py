"""The ptxas options that a PTX entry records. They come from the file, so only known ones are passed on."""

import re
from typing import NamedTuple

_SWITCHES = re.compile(
    "g|device-debug|lineinfo|generate-line-info|no-bb-merge|dont-merge-basicblocks|ret-end|return-at-end"
    "|ewp|extensible-whole-program|disable-optimizer-const(?:s|ants)|preserve-relocs|override-directive-values"
    "|opt-fp-atomics|optimize-float-atomics|sp-bounds-check|legacy-bar-warp-wide-behavior"
    r"|make-errors-visible-at-exit|suppress-debug-info|gn?o?-(?:tmem|tensor-memory)-access-check|O\d"
)
_WITH_VALUES = re.compile(
    "O|opt-level|Ofc|Ofast-compile|maxrregcount|(?:device-function|func)-maxrregcount|maxntid|minnctapersm|fmad"
    "|[df][ls]cm|(?:def|force)-(?:load|store)-cache|allow-expensive-optimizations|regUsageLevel"
    "|register-usage-level|pic|position-independent-code|device-stack-protector"
)
# These change no code. Whether code is relocatable follows from the unit's role.
_IRRELEVANT = re.compile(
    r"c|compile-only|v|verbose|w|disable-warnings|Werror|warn.*|suppress-.*|split-compile"
)
_VALUE = re.compile(r"\w[\w,]*", re.ASCII)


class PtxasOptions(NamedTuple):
    known: tuple[str, ...]
    unknown: tuple[str, ...]


def parse_options(text: str) -> PtxasOptions:
    known: list[str] = []
    unknown: list[str] = []
    for option in re.split(r"\s+(?=-)", text.strip("\0 \t\n")):
        flag, *values = re.split(r"\s*=\s*|\s+", option, maxsplit=1)
        value = "".join(values)
        name = flag.lstrip("-") if flag.startswith("-") else ""
        if _SWITCHES.fullmatch(name) and not value:
            known.append(flag)
        elif _WITH_VALUES.fullmatch(name) and _VALUE.fullmatch(value):
            known.append(f"{flag}={value}")
        elif option and not _IRRELEVANT.fullmatch(name):
            unknown.append(option)
    return PtxasOptions(tuple(known), tuple(unknown))
