"""Tell a table's totals and subtotals from its data, by their arithmetic as well as their labels."""

import re
from collections import Counter

from archgen._fleet.counts import count_in
from archgen._fleet.scan.records import known
from archgen._fleet.scan.signs import model_like_words

TOTAL = re.compile(r"(?i)(?:(.*) )?(?:grand |sub-?)?(?:totals?|sums?|summe|gesamt|ergebnis)(?: gpus)?:?")


class Totals:
    def __init__(self) -> None:
        self.largest = 0  # that any total row claimed
        self.all = Counter[str]()  # by the GPU cell's text
        self._since_last = Counter[str]()

    def add(self, gpu: str, count: int) -> None:
        self.all[gpu.lower()] += count
        self._since_last[gpu.lower()] += count

    def is_total(self, row: list[str], cells: dict[str, str]) -> bool:
        """`cells` are the row's, by role."""
        gpu, count = cells.get("gpu", ""), count_in(cells.get("count", ""))
        label = TOTAL.fullmatch(gpu) or TOTAL.fullmatch(next(filter(None, row)))
        name = (
            label[1] or "" if label and label.string == gpu else gpu
        ).lower()  # `A100 Total` is about A100
        if any(known(cells.get(role)) for role in ("driver", "capability", "pci_id")):
            found = False
        elif model_like_words(name) or (name == gpu.lower() and not re.fullmatch(r"[\d ,.]*(gpus?)?", name)):
            # A host may be called `sum`, so a row that names a GPU must say `total`, and add up.
            adds_up = bool(count) and count in (self.all[name], self._since_last[name])
            found = bool(label and "total" in label[0].lower() and adds_up)
        else:
            adds_up = bool(count) and count in (self.all.total(), self._since_last.total())
            words = [cell for cell in row if re.search("[A-Za-z]", cell)]
            found = bool(label) or (adds_up and not gpu and (not words or any(map(TOTAL.fullmatch, words))))
        if found:
            self.largest = max(self.largest, count or 0)
            self._since_last.clear()
        return found
