"""Convert MIG slices, which schedulers count, to cards, which a fleet counts."""

import re

from archgen._catalog.tables import rows

MIG_PROFILE = re.compile(r"(?i)(?<![a-z0-9])(?P<slots>[1-7])g\.(?P<gb>\d{1,3})gb")
_MEMORY_EIGHTHS = 8


def whole_gpus(name: str, count: int) -> int:
    """Return how many cards make `count` of the named device, assuming that cards are fully divided.

    A name with no MIG profile in it is a whole card already.
    """
    profile = MIG_PROFILE.search(name)
    if not profile:
        return count
    card = MIG_PROFILE.sub("", name).lower()
    _, card_slots, card_gb = next(row for row in rows("mig") if re.search(row[0], card))
    slices_per_card = int(card_slots) // int(profile["slots"])
    # A slice such as 1g.20gb takes one of seven compute slots, but two eighths of the memory.
    if int(profile["gb"]) > 1.6 * int(card_gb) / _MEMORY_EIGHTHS:
        slices_per_card = min(slices_per_card, _MEMORY_EIGHTHS // 2)
    cards, spare_slices = divmod(count, max(1, slices_per_card))
    return cards + 1 if spare_slices else cards
