"""Whether some text suggests a GPU. This never names one: it only decides what may be passed over."""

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
# H900 and 5099, but not a year, a half-year or a version.
_MODEL_SHAPE = re.compile(
    r"(?!h[12]$|v\d$|20[2-4]\d$|19\d\d$)(?:(?:[abhklmptv]|g[bh])\d{1,4}|[a-z]?\d{3,4})[a-z]{0,5}"
)
_MAKER = re.compile(r"(?i)(?<![a-z])(?:amd|intel|habana|huawei)(?![a-z])")
_PRODUCT = re.compile(
    r"(?i)(?<![a-z])(?:radeon|instinct|mi\d{2,3}|gfx\d|gaudi|tpu|inferentia|trainium"
    r"|matrox|aspeed|mtt |u?hd |arc )[\w -]*"
)
_NVIDIA = re.compile(r"(?i)nvidia|tesla|geforce|quadro|[rg]tx")


def catalogue_words(text: str) -> list[str]:
    """The words that belong to NVIDIA's names: `a100`, `titan`, `rtx4090`."""
    return [word for word in _words(text) if word in _model_numbers() or _FAMILY.fullmatch(word)]


def model_like_words(text: str) -> list[str]:
    """Those too that may be a slip for one, or a model newer than the catalogue: `Telsa`, `H900`."""
    undated = re.sub(r"(?<!\d)\d+(?:[-/.:]\d+){2,}", " ", text)
    known = catalogue_words(text)
    found = [word for word in _words(undated) if word in known or _MODEL_SHAPE.fullmatch(word) or _slip(word)]
    if re.search("[A-Za-z]{3}", text):  # `Room 101`, as against `4099` or `our 4090`
        found = [word for word in found if not word.isdecimal() or could_be_a_gpu(word)]
    return found + re.findall(r"(?i)graphics device", text)  # what a driver calls a GPU that it predates


@lru_cache(maxsize=4096)
def capabilities_in(cell: str) -> frozenset[Capability]:
    """Of the GPUs that a cell names."""
    try:
        return frozenset(model.capability for name, _ in counted_names(cell) if (model := find(name)))
    except ArchgenError:
        return frozenset()


def names_a_model(cell: str) -> bool:
    """In letters and digits: a bare 4090 may be any number, and Thor anybody's name."""
    return bool(re.search(r"\d", cell) and catalogue_words(cell) and capabilities_in(cell))


@lru_cache(maxsize=4096)
def is_another_makers(name: str) -> bool:
    """Not if the maker may be only the CPU's, as in `4090 (AMD host)`."""
    if _NVIDIA.search(name) or not (_MAKER.search(name) or _PRODUCT.search(name)):
        return False
    rest = model_like_words(_PRODUCT.sub(" ", name))
    return not any(could_be_a_gpu(word) or word[0] in "abhklmptv" for word in rest)


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"\b\d+x(?=[a-z])", " ", text[:1000].lower()))


def _slip(word: str) -> bool:
    return 3 < len(word) < 9 and any(
        sorted(word) == sorted(family) or SequenceMatcher(None, word, family).ratio() > 0.8
        for family in _FAMILIES
        if family[0] == word[0]
    )


@cache
def _model_numbers() -> frozenset[str]:
    names = " ".join(row[0] for row in rows("gpus")).lower()
    return frozenset(re.findall(r"\b[a-z]+\d\w*", names)) - {"v2", "x1", "x2"}
