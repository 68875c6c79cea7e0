"""Reduce a GPU name, however a tool spells it, to the words that tell models apart."""

import re

# Words that never change a capability. An unlisted word makes a name unknown rather than guessed.
_NOISE_WORDS = """
    nvidia corporation corp r tm gpu gpus graphics card accelerator tensor core series generation gen edition
    laptop mobile notebook desktop maxq with design refresh embedded server workstation ws sff blower
    founders fe oem mac lhr lite hash rate collectors ceo jhh special engineering reference sample
    developer kit devkit module industrial nvgpu igpu grace superchip lovelace
    pcie pci nvlink dgxs fhhl ls active passive lc ac dc cnx mega 3e shared mig invalid vws vgpu virtual bse
"""
_NOISE = frozenset(_NOISE_WORDS.split())
_FORM_FACTOR = re.compile(r"sxm\d*|hbm\d*e?|nvl\d*|g?ddr\dx?|\d+(?:gi?b?|mi?b|w)|16|24|32|40|48|64|80|94|96")

# Most names have only words that no rewrite changes, and compiling the rewrites slows `flags`.
# The catalogue's names count too: looking up `T4` also reads `Jetson T4000`.
_PLAIN_WORD = re.compile(
    r"nvidia|tesla|geforce|quadro|jetson|rtx|gtx|ti|super"
    r"|(?!mx|gt)[a-z]{1,2}\d{1,3}(?:0|[gsxlme]|x[lms]|dx?)?|\d{4}"
)
_REWRITES = (
    (r"(?<![a-z0-9])(?:\dc[._])?\dg[._]\d+gb(?:[+._-](?:me|gfx)(?:\.all)?\b)?", " "),  # MIG: 1g.10gb+me
    (r"(?<=[a-z0-9])-(?:\d-)?(?:\d\d?[abq]\d?|\d+c(?:me)?)$", ""),  # vGPU: L40-48Q, A100-4-20C
    (r"(pg\d{3}|p10[246]|gb300)[-_ ]\d{3}\b", r"\1"),  # a board's variant: PG506-232
    (r"\brev\. \w$|[^a-z0-9]+", " "),
    (r"(?<=\d) (?=gi?b\b)|(?<=max) (?=q\b)|(?<=pci) (?=e\b)|(?<=\bmx) ", ""),
    (r"(nvidia|geforce|tesla|quadro|titan|jetson|rtx|gtx|pro|\bgt(?=\d))", r" \1 "),  # RTXPRO6000
    (r"(?<=\d)(ti|super|ada|sxm|pcie|nvl|bse)|(?<=\d{4})(d)\b", r" \1\2 "),  # 2080ti, 4090d
    (r"\b([a-z][128]00)(\d\dgb?)\b", r"\1 \2"),  # a10080gb
    (r"^( *(?:nvidia|tesla)? *[abhklmptv]) +(?=\d)", r"\1"),  # H-100
    (r"nano(?= +8gb?\b)", "orin nano"),  # the first Nano has 4 GB at most
    (r"grid +rtx", "quadro rtx"),
)


def words_of(name: str) -> frozenset[str]:
    """The name's significant words in lower case: `a100` alone for `NVIDIA A100-SXM4-40GB`."""
    text = name.strip().lower()
    if not all(map(_PLAIN_WORD.fullmatch, text.split(" "))):
        for pattern, replacement in _REWRITES:
            text = re.sub(pattern, replacement, text)
    words = {word for word in text.split() if word not in _NOISE and not _FORM_FACTOR.fullmatch(word)}
    # A board number names the GPU only where nothing else does: PG509-210, but A100-PG509-200.
    without_board = {word for word in words if not word.startswith("pg")}
    has_model_number = re.search(r"\d", "".join(without_board))
    return frozenset(without_board if has_model_number else words)
