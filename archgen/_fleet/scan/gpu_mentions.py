"""Tell whether some text may mention a GPU.

These tests never identify a GPU. They only decide which text a scan may safely pass over.
"""

import re
from difflib import SequenceMatcher
from functools import cache, lru_cache

from archgen._base.errors import ArchgenError
from archgen._catalog.gpus import could_be_a_gpu, find
from archgen._catalog.tables import rows
from archgen._fleet.counts import counted_names
from archgen._model.versions import Capability

_FAMILIES = ("tesla", "geforce", "quadro", "titan", "jetson", "tegra", "xavier", "orin", "thor", "spark")
_FAMILY = re.compile(rf"(?:{'|'.join(_FAMILIES)}|[rg]tx|dgx)(?:[xvz]p?|\d\w*)?|(?:titan|quadro|[rg]tx)\w+")
_SERIES_LETTERS = "abhklmptv"  # The first letters of NVIDIA's model numbers: A100, B200, H100 and so on.
# Matches H900 and 5099, but not a year, a half-year (H1) or a version (v2).
_MODEL_SHAPE = re.compile(
    r"(?!h[12]$|v\d$|20[2-4]\d$|19\d\d$)(?:(?:[abhklmptv]|g[bh])\d{1,4}|[a-z]?\d{3,4})[a-z]{0,5}"
)
_DATE_OR_TIME = re.compile(r"(?<!\d)\d+(?:[-/.:]\d+){2,}")
_OTHER_VENDOR = re.compile(r"(?i)(?<![a-z])(?:amd|intel|habana|huawei)(?![a-z])")
_OTHER_PRODUCT = re.compile(
    r"(?i)(?<![a-z])(?:radeon|instinct|mi\d{2,3}|gfx\d|gaudi|tpu|inferentia|trainium"
    r"|matrox|aspeed|mtt |u?hd |arc )[\w -]*"
)
_NVIDIA = re.compile(r"(?i)nvidia|tesla|geforce|quadro|[rg]tx")


def catalogue_words(text: str) -> list[str]:
    """Return the words that are part of NVIDIA's names, such as `a100`, `titan` and `rtx4090`."""
    return [word for word in _words(text) if word in _model_numbers() or _FAMILY.fullmatch(word)]


def model_like_words(text: str) -> list[str]:
    """Return the catalogue's words, and those that may be a typo (`Telsa`) or a newer model (`H900`)."""
    in_catalogue = catalogue_words(text)
    words = [
        word
        for word in _words(_DATE_OR_TIME.sub(" ", text))
        if word in in_catalogue or _MODEL_SHAPE.fullmatch(word) or _is_misspelt_family(word)
    ]
    # Among words, a number must be a known model: `our 4090` counts, and `Room 101` does not.
    # Alone, any number of the right shape counts, such as `4099`.
    if re.search("[A-Za-z]{3}", text):
        words = [word for word in words if not word.isdecimal() or could_be_a_gpu(word)]
    # A driver calls a GPU that is newer than itself a "Graphics Device".
    return words + re.findall(r"(?i)graphics device", text)


@lru_cache(maxsize=4096)
def capabilities_in(cell: str) -> frozenset[Capability]:
    """Return the capabilities of the GPUs that a table's cell names."""
    try:
        models = [find(name) for name, _ in counted_names(cell)]
    except ArchgenError:
        return frozenset()
    return frozenset(model.capability for model in models if model)


def names_a_model(cell: str) -> bool:
    """Whether a cell names a known GPU with both letters and digits.

    It takes both, because a bare 4090 may be any number, and Thor may be anybody's name.
    """
    return bool(re.search(r"\d", cell) and catalogue_words(cell) and capabilities_in(cell))


@lru_cache(maxsize=4096)
def is_other_vendor(name: str) -> bool:
    """Whether this is surely not NVIDIA's product. In `4090 (AMD host)`, AMD may have made only the CPU."""
    if _NVIDIA.search(name):
        return False
    if not _OTHER_VENDOR.search(name) and not _OTHER_PRODUCT.search(name):
        return False
    remaining_words = model_like_words(_OTHER_PRODUCT.sub(" ", name))
    return not any(could_be_a_gpu(word) or word[0] in _SERIES_LETTERS for word in remaining_words)


def _words(text: str) -> list[str]:
    """Return the lower-case words at the start of the text, without counts such as the `8x` of `8xA100`."""
    return re.findall(r"[a-z0-9]+", re.sub(r"\b\d+x(?=[a-z])", " ", text[:1000].lower()))


def _is_misspelt_family(word: str) -> bool:
    if not 3 < len(word) < 9:
        return False
    return any(
        sorted(word) == sorted(family) or SequenceMatcher(None, word, family).ratio() > 0.8
        for family in _FAMILIES
        if family[0] == word[0]
    )


@cache
def _model_numbers() -> frozenset[str]:
    names = " ".join(row[0] for row in rows("gpus")).lower()
    return frozenset(re.findall(r"\b[a-z]+\d\w*", names)) - {"v2", "x1", "x2"}
