"""Tell a table's totals and subtotals from its data, by their arithmetic as well as their labels."""

import re
from collections import Counter

from archgen._fleet.counts import count_in
from archgen._fleet.scan.gpu_mentions import model_like_words
from archgen._fleet.scan.records import stated

TOTAL = re.compile(
    r"(?i)(?:(?P<subject>.*) )?(?:grand |sub-?)?(?:totals?|sums?|summe|gesamt|ergebnis)(?: gpus)?:?"
)
_BLANK_OR_NUMBER = re.compile(r"[\d ,.]*(gpus?)?")


class RunningTotals:
    """The GPUs in the rows of a table so far, by the lower-case text of their GPU cell."""

    def __init__(self) -> None:
        self.largest_claimed = 0  # The largest count in any row that is a total.
        self.overall: Counter[str] = Counter()
        self._since_last_total: Counter[str] = Counter()

    def add(self, gpu_cell: str, count: int) -> None:
        self.overall[gpu_cell.lower()] += count
        self._since_last_total[gpu_cell.lower()] += count

    def take_if_total(self, row: list[str], cells_by_role: dict[str, str]) -> bool:
        """Return whether a row is a total or a subtotal. If it is, a new subtotal starts after it."""
        if any(stated(cells_by_role.get(role)) for role in ("driver", "capability", "pci_id")):
            return False
        count = count_in(cells_by_role.get("count", "")) or 0
        if not self._is_total(row, cells_by_role.get("gpu", ""), count):
            return False
        self.largest_claimed = max(self.largest_claimed, count)
        self._since_last_total.clear()
        return True

    def _is_total(self, row: list[str], gpu_cell: str, count: int) -> bool:
        if label := TOTAL.fullmatch(gpu_cell):
            name = (label["subject"] or "").lower()  # `A100 Total` is about the A100.
            names_a_gpu = bool(model_like_words(name))
        else:
            first_filled_cell = next(cell for cell in row if cell)
            label = TOTAL.fullmatch(first_filled_cell)
            name = gpu_cell.lower()
            names_a_gpu = bool(model_like_words(name)) or not _BLANK_OR_NUMBER.fullmatch(name)

        if names_a_gpu:
            # A host may be called `sum`, so a row that names a GPU must say `total`, and must add up.
            adds_up = count > 0 and count in (self.overall[name], self._since_last_total[name])
            return label is not None and "total" in label[0].lower() and adds_up
        if label:
            return True
        adds_up = count > 0 and count in (self.overall.total(), self._since_last_total.total())
        words = [cell for cell in row if re.search("[A-Za-z]", cell)]
        return adds_up and not gpu_cell and (not words or any(map(TOTAL.fullmatch, words)))
