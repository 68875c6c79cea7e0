"""Numbers of GPUs as people type them: alone, or beside a name."""

import re
from typing import NamedTuple

from archgen._base.errors import ArchgenError
from archgen._base.phrases import shortened
from archgen._catalog.gpus import MAX_NAME_LENGTH, could_be_a_gpu, find
from archgen._catalog.spelling import words_of

MAX_COUNT = 10_000_000

_TIMES = "[x\u00d7*]"
_NUMBER = r"(?P<count>[0-9]{1,3}(?:,[0-9]{3})+|[0-9]{1,8})"
_BETWEEN_GPUS = rf", |; ?| ?\+ | & | and |[,+](?= ?[0-9]+ ?{_TIMES})"
_MARKED_FORMS = (
    rf"{_NUMBER} ?{_TIMES} ?(?P<name>\S.*)",  # 8x A100
    rf"(?P<name>.*\S) \(?{_TIMES} ?{_NUMBER}\)?",  # A100 x8
    rf"(?P<name>.*\S) \({_NUMBER} ?{_TIMES}\)",  # A100 (8x)
    rf"(?P<name>[a-z].*\S): {_NUMBER}",  # A100: 8
)
# `8 A100`, as uniq -c prints it. Nothing is ever counted 0 times, so a leading 0 is a GPU's index.
_BARE_NUMBER = r"(?P<count>[1-9][0-9]{0,7})[ \t]+(?!gi?b\b|mi?b\b)(?P<name>\S.*)"


class Counted(NamedTuple):
    """A GPU's name, and the count that was written beside it."""

    name: str
    number: int | None = None  # None if the text gives no count


def counted_names(text: str) -> list[Counted]:
    """The GPUs in `A100`, `8x A100`, `2 x T4, 1 x V100` or a line of `uniq -c`."""
    text = text.strip()
    whole = counted_name(text)
    if find(whole.name):
        return [whole]
    parts = [counted_name(part) for part in re.split(_BETWEEN_GPUS, text)]
    return [part for part in parts if part.name] or [whole]


def counted_name(text: str) -> Counted:
    """Split the text for one GPU, such as `8x A100`, into its name and its count."""
    text = text.strip()
    if len(text) > MAX_NAME_LENGTH or not re.search("[0-9]", text):
        return Counted(text)
    return _with_marked_count(text) or _with_bare_count(text) or Counted(text)


def _with_marked_count(text: str) -> Counted | None:
    """Read a count that an `x` or a colon marks as one."""
    if not re.search(r"[xX\u00d7*:]", text):
        return None
    for form in _MARKED_FORMS:
        match = re.fullmatch(form, text, re.IGNORECASE)
        if not match:
            continue
        count_comes_first = match.start("count") == 0
        # What follows the name may be part of it: `Tegra X2`, `NVIDIA X900`.
        if count_comes_first or (not find(text) and _is_model(match["name"])):
            return Counted(match["name"], parse_count(match["count"]))
    return None


def _with_bare_count(text: str) -> Counted | None:
    """Read a count that only a space parts from the name after it."""
    if not text[0].isdigit():
        return None
    match = re.fullmatch(_BARE_NUMBER, text, re.IGNORECASE)
    if not match:
        return None
    # The number is part of the model's name in `6000 Ada` and `4090 (spare)`, and not in `16 V100`.
    if match["count"] in words_of(text) and (find(text) or not find(match["name"])):
        return None
    return Counted(match["name"], parse_count(match["count"]))


def _is_model(name: str) -> bool:
    return bool(re.search("[0-9]", name)) or could_be_a_gpu(name)


def parse_count(text: str) -> int:
    """A whole number, as typed or as a spreadsheet formats it: `8`, `8x`, `8.0`, `1,024`, `8E+00`."""
    count = count_in(text)
    if count is None:
        fact = f"count '{shortened(text)}' is not a whole number from 0 to {MAX_COUNT:,}"
        raise ArchgenError(fact, hint="give the number of GPUs")
    return count


def count_in(text: str) -> int | None:
    """Like `parse_count`, but return None if the text is not a count."""
    if re.fullmatch(r"(?i)[0-9](\.[0-9]{1,9})?e\+0?[0-6]", text) and float(text).is_integer():
        return int(float(text))
    match = re.fullmatch(
        r"x?([0-9]{1,8}|[1-9][0-9]{0,2}(?:[,.' _][0-9]{3}){1,2})(?:[.,]00?)? ?x?", text.lower()
    )
    if not match:
        return None
    count = int(re.sub(r"\D", "", match[1]))
    return count if count <= MAX_COUNT else None
