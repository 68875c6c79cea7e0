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
    """Validate and count host ranges by arithmetic: expanding `n[1-999999999]` would never finish."""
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
    """Raise an error if the ranges in an inventory name too many hosts. Call this before expanding any."""
    if "[" not in text:
        return
    # Ranges with one stem may overlap, so only the largest of them counts.
    largest: dict[str, int] = {}
    for pattern in set(re.findall(_RANGE, text)):
        stem = re.sub(_BRACKETS, "[]", pattern.lower())
        with suppress(ArchgenError):  # if it is a host range at all, its importer will report the error
            largest[stem] = max(largest.get(stem, 0), count_hosts(pattern))
    if sum(largest.values()) > MAX_HOSTS:
        raise too_many_hosts(place)


def too_many_hosts(place: str) -> ArchgenError:
    """The error for an inventory with more than MAX_HOSTS hosts."""
    fact = f"the inventory is past the limit of {MAX_HOSTS:,} hosts"
    return ArchgenError(fact, place=place, hint="check the numbers in its ranges, or scan it in parts")


def expand(ranges: str) -> list[str]:
    """The distinct host names in ranges such as `gpu[01-08],login`."""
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
    """Write host names as ranges, the reverse of `expand`.

    Only the last number of each name is folded: ClusterShell's folding on all of them is far from linear.
    """
    from ClusterShell.RangeSet import RangeSet

    numbers_by_stem: dict[tuple[str, str], list[str]] = {}
    ranges: set[str] = set()
    for host in hosts:
        if match := re.fullmatch(r"(.*\D|)([0-9]{1,15})(\D*)", host, re.ASCII):
            prefix, number, suffix = match.groups()
            numbers_by_stem.setdefault((prefix, suffix), []).append(number)
        else:
            ranges.add(host)
    for (prefix, suffix), numbers in numbers_by_stem.items():
        folded = RangeSet(",".join(numbers))
        middle = f"[{folded}]" if len(folded) > 1 else numbers[0]
        ranges.add(prefix + middle + suffix)
    return tuple(sorted(ranges))


def _patterns(ranges: str) -> list[str]:
    """Split at the commas and spaces that are outside brackets."""
    return re.findall(r"(?:\[[^\[\]]*\]|[^,\s])+", ranges)


def _count_numbers(spans: str, ranges: str) -> int:
    """How many numbers the text of one bracket, such as `1-9/2,12`, stands for. `ranges` is for the error."""
    count = 0
    for span in spans.split(","):
        match = re.fullmatch(_SPAN, span)
        if not match:
            raise _malformed(ranges)
        first = int(match[1])
        last = int(match[2] or first)
        step = int(match[3] or 1)
        if last < first:
            raise _malformed(ranges)
        count += (last - first) // step + 1
    return count


def _malformed(ranges: str) -> ArchgenError:
    return ArchgenError(f"'{shortened(ranges)}' is not a host range", hint="write it as gpu[01-08,12]")
