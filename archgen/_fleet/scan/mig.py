"""Schedulers count MIG slices, and a fleet counts cards."""

import re

from archgen._catalog.tables import rows

PROFILE = re.compile(r"(?i)(?<![a-z0-9])([1-7])g\.(\d{1,3})gb")
_MEMORY_EIGHTHS = 8


def whole_gpus(name: str, count: int) -> int:
    """This assumes that the cards are fully divided."""
    profile = PROFILE.search(name)
    if not profile:
        return count
    card = PROFILE.sub("", name).lower()
    slots, memory = next(map(int, row[1:]) for row in rows("mig") if re.search(row[0], card))
    per_card = slots // int(profile[1])
    # A slice such as 1g.20gb takes one of seven compute slots, but two eighths of the memory.
    if int(profile[2]) > 1.6 * memory / _MEMORY_EIGHTHS:
        per_card = min(per_card, _MEMORY_EIGHTHS // 2)
    return -(-count // max(1, per_card))
