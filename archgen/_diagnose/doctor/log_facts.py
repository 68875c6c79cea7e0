"""What a pasted log says of the GPU, the driver and the build."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from archgen._base.errors import ArchgenError
from archgen._catalog.architectures import same_chip
from archgen._catalog.gpus import find
from archgen._catalog.target_lists import parse_list
from archgen._catalog.toolkits import release_of_ptx
from archgen._model.code import Target
from archgen._model.fleet import Gpu
from archgen._model.versions import Driver, Release, capability_in, parse_driver

_MOST_MENTIONS = 200
_MOST_NAME_WORDS = 6

_NAME_START = re.compile(
    r"\b(?:NVIDIA|Tesla|GeForce|Quadro|Jetson|TITAN|[RG]TX|rtx|gtx"
    r"|G?[ABHKMPV]\d{2,3}[A-Z]?\b|[LT]4(?:0S?)?\b)[\w -]{0,60}"
)
_CAPABILITY = re.compile(
    r"(?i)(?:compute|cuda)[ _]capability(?: \(cc\)|:| major/minor version number:)?\s+(sm_\d+|\d\d?\.\d)"
)
_TARGET = r"(?:sm|compute)_\d{2,3}[af]?\b"
_AND = r"""[\s,;'"]+"""
_ENTRY = r"\d[\d.]*[af]?(?:\+PTX|-real|-virtual)?"
_VARIABLE = r"(?:TORCH_CUDA_ARCH_LIST|CUDA_ARCHITECTURES|CUDAARCHS)(?::STRING)?"
_LISTS = (
    rf"(?<![=\w\[,])({_TARGET}(?:{_AND}{_TARGET})+)",
    rf"(?:CUDA capabilities|covers|(?:built|compiled) for|supports|\[')[\s:]*({_TARGET})(?!{_AND}{_TARGET})",
    rf"""{_VARIABLE} ?[=:] ?["']?({_ENTRY}(?:[ ;]{_ENTRY})*)""",
    r"((?:-gencode[ =;]arch=\w+,code=[\w,\[\]]*[\w\]][ ;]*)+)",
)
_DRIVER = re.compile(r"(?i)(?:driver|kmd)(?:[ _]version)?(?: is)?\s*[:=]?\s*([3-9]\d\d(?:\.\d+){0,2})\b")
# The surest first: collect_env's "CUDA runtime version" is only that of the nvcc that it found.
_BUILT_WITH = (
    r"CUDA used to build PyTorch *: (\d+)\.(\d)",
    r"\+cu(\d\d)(\d)\b",
    r"unsatisfied condition: cuda>=(\d+)\.(\d)",
    r"Runtime Version(?: =| +\d+\.\d /) (\d+)\.(\d)",
    r"(?i)(?:built|compiled) (?:with|against) CUDA (\d+)\.(\d)",
    r"Cuda compilation tools, release (\d+)\.(\d)",
)


class LogFacts(NamedTuple):
    gpus: tuple[Gpu, ...]
    driver: Driver | None
    driver_cuda: Release | None  # the newest CUDA that the driver supports, where the log says that instead
    built_with: Release | None
    lists: tuple[tuple[Target, ...], ...]  # each of some build


def facts_in(text: str) -> LogFacts:
    drivers = set(_DRIVER.findall(text))
    driver = None
    with suppress(ArchgenError):
        # A log of several machines does not say whose driver is whose.
        if len({each.partition(".")[0] for each in drivers}) == 1:
            driver = parse_driver(max(drivers, key=lambda each: (len(each), each)))
    driver_cuda = built_with = None
    if ptx := re.search(r"Unsupported \.version (\d)\.(\d); current version is '(\d)\.(\d)'", text):
        built_with, driver_cuda = (release_of_ptx(int(ptx[n]), int(ptx[n + 1])) for n in (1, 3))
    elif level := re.search(r"too old \(found version (\d{1,2})0(\d)0\)", text):
        driver_cuda = Release(int(level[1]), int(level[2]))
    matches = (re.search(pattern, text) for pattern in _BUILT_WITH)
    built_with = built_with or next(
        (Release(int(each[1][:2]), int(each[2])) for each in matches if each), None
    )
    return LogFacts(tuple(_gpus(text)), driver, driver_cuda, built_with, _lists(text))


def _gpus(text: str) -> list[Gpu]:
    named = dict.fromkeys(gpu for mention in _distinct(_NAME_START, text) for gpu in _named(mention))
    stated = dict.fromkeys(filter(None, map(capability_in, _distinct(_CAPABILITY, text))))
    if not stated:
        return list({gpu.capability: gpu for gpu in reversed(named)}.values())[::-1]
    # A capability comes from the device that failed. Another name may only be somebody's advice.
    return [
        next(
            (gpu._replace(capability=each) for gpu in named if same_chip(gpu.capability, each)),
            Gpu(str(each), each),
        )
        for each in stated
    ]


def _named(mention: str) -> Iterator[Gpu]:
    """The longest run of its first words that is a GPU's name."""
    words = mention.split()[:_MOST_NAME_WORDS]
    for length in range(len(words), 0, -1):
        name = " ".join(words[:length])
        if model := find(name):
            yield Gpu(model.name, model.capability)
            return
    if later := _NAME_START.search(mention, 1):
        yield from _named(later[0])


def _lists(text: str) -> tuple[tuple[Target, ...], ...]:
    written = [each for pattern in _LISTS for each in _distinct(re.compile(pattern), text)]
    # PyTorch's other wordings do not tell a cubin from PTX, so they count only where there is nothing better.
    bullets = re.findall(r"- (\d\d?\.\d) which supports hardware CC", text)
    ends = re.search(r"supported by this version of PyTorch is\s+\((\d\d?\.\d)\) - \((\d\d?\.\d)\)", text)
    lists = []
    for each in written or [" ".join(bullets or (ends.groups() if ends else ()))]:
        with suppress(ArchgenError):
            lists.append(parse_list(each))
    return tuple(dict.fromkeys(lists))


def _distinct(pattern: re.Pattern[str], text: str) -> list[str]:
    return list(dict.fromkeys(pattern.findall(text)))[:_MOST_MENTIONS]
