"""Host ranges such as `gpu[01-64]`."""

import re
from collections.abc import Iterable
from contextlib import suppress
from math import prod

from archgen._base.errors import ArchgenError
from archgen._base.phrases import shortened

MAX_HOSTS = 100_000

_BRACKETS = r"\[([^\[\]]*)\]"
_RANGE = r"(?<![\w.-])[A-Za-z][\w.-]{0,63}(?:\[[0-9][0-9,/-]*\][\w.-]{0,63})+"
_SPAN = r" *([0-9]{1,15})(?:-([0-9]{1,15})(?:/([1-9][0-9]{0,8}))?)? *"


def count_hosts(ranges: str) -> int:
    """Validate and count by arithmetic: expanding `n[1-999999999]` first would never finish."""
    total = 0
    for pattern in _patterns(ranges):
        if re.search(r"[\[\]]", re.sub(_BRACKETS, "", pattern)):
            raise _malformed(ranges)
        total += prod(_count_numbers(spans, ranges) for spans in re.findall(_BRACKETS, pattern))
    if total > MAX_HOSTS:
        fact = f"'{shortened(ranges)}' is past the limit of {MAX_HOSTS:,} hosts"
        raise ArchgenError(fact, hint="check the numbers in the range")
    return total


def refuse_too_many_hosts(text: str, place: str) -> None:
    """Before any range is expanded. Ranges with one stem may overlap, so only the largest of them counts."""
    largest: dict[str, int] = {}
    for pattern in set(re.findall(_RANGE, text)) if "[" in text else ():
        stem = re.sub(_BRACKETS, "[]", pattern.lower())
        with suppress(ArchgenError):  # if it is a host range at all, its importer will object
            largest[stem] = max(largest.get(stem, 0), count_hosts(pattern))
    if sum(largest.values()) > MAX_HOSTS:
        raise too_many_hosts(place)


def too_many_hosts(place: str) -> ArchgenError:
    fact = f"the inventory is past the limit of {MAX_HOSTS:,} hosts"
    return ArchgenError(fact, place=place, hint="check the numbers in its ranges, or scan it in parts")


def expand(ranges: str) -> list[str]:
    count_hosts(ranges)
    if "[" not in ranges:
        return list(dict.fromkeys(_patterns(ranges)))
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException
    from ClusterShell.RangeSet import RangeSetException

    hosts: list[str] = []
    for pattern in _patterns(ranges):
        try:
            hosts += NodeSet(pattern, resolver=RESOLVER_NOGROUP) if "[" in pattern else [pattern]
        except (NodeSetException, RangeSetException):
            raise _malformed(ranges) from None
    return list(dict.fromkeys(hosts))


def fold(hosts: Iterable[str]) -> tuple[str, ...]:
    """Fold on the last number of each name: ClusterShell's folding on all of them is far from linear."""
    from ClusterShell.RangeSet import RangeSet

    numbers: dict[tuple[str, str], list[str]] = {}
    others = set()
    for host in hosts:
        if match := re.fullmatch(r"(.*\D|)([0-9]{1,15})(\D*)", host, re.ASCII):
            numbers.setdefault((match[1], match[3]), []).append(match[2])
        else:
            others.add(host)
    for (before, after), found in numbers.items():
        folded = RangeSet(",".join(found))
        others.add(f"{before}[{folded}]{after}" if len(folded) > 1 else f"{before}{found[0]}{after}")
    return tuple(sorted(others))


def _patterns(ranges: str) -> list[str]:
    return re.findall(r"(?:\[[^\[\]]*\]|[^,\s])+", ranges)


def _count_numbers(spans: str, ranges: str) -> int:
    count = 0
    for span in spans.split(","):
        match = re.fullmatch(_SPAN, span)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise _malformed(ranges)
        count += (int(match[2] or match[1]) - int(match[1])) // int(match[3] or 1) + 1
    return count


def _malformed(ranges: str) -> ArchgenError:
    return ArchgenError(f"'{shortened(ranges)}' is not a host range", hint="write it as gpu[01-08,12]")
