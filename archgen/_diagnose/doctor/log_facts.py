"""What a pasted log says of the GPU, the driver and the build."""

import re
from contextlib import suppress
from typing import NamedTuple

from archgen._base.errors import ArchgenError
from archgen._catalog.architectures import same_chip
from archgen._catalog.gpus import find
from archgen._catalog.target_lists import parse_list
from archgen._catalog.toolkits import release_of_ptx
from archgen._model.code import Target
from archgen._model.fleet import Gpu
from archgen._model.versions import Capability, Driver, Release, capability_in, parse_driver

_MOST_MENTIONS = 200
_MOST_NAME_WORDS = 6

# A word that can start a GPU's name, and the words after it.
_GPU_MENTION = re.compile(
    r"\b(?:NVIDIA|Tesla|GeForce|Quadro|Jetson|TITAN|[RG]TX|rtx|gtx"
    r"|G?[ABHKMPV]\d{2,3}[A-Z]?\b|[LT]4(?:0S?)?\b)[\w -]{0,60}"
)
_CAPABILITY = re.compile(
    r"(?i)(?:compute|cuda)[ _]capability(?: \(cc\)|:| major/minor version number:)?\s+(sm_\d+|\d\d?\.\d)"
)
_TARGET = r"(?:sm|compute)_\d{2,3}[af]?\b"
_SEPARATOR = r"""[\s,;'"]+"""
_LIST_ITEM = r"\d[\d.]*[af]?(?:\+PTX|-real|-virtual)?"
_VARIABLE = r"(?:TORCH_CUDA_ARCH_LIST|CUDA_ARCHITECTURES|CUDAARCHS)(?::STRING)?"
_TARGET_LISTS = (
    # Two or more targets in a row: sm_80 sm_90
    rf"(?<![=\w\[,])({_TARGET}(?:{_SEPARATOR}{_TARGET})+)",
    # A single target, where the words before it show that it is a whole list: built for sm_80
    rf"(?:CUDA capabilities|covers|(?:built|compiled) for|supports|\[')[\s:]*"
    rf"({_TARGET})(?!{_SEPARATOR}{_TARGET})",
    # A build variable: TORCH_CUDA_ARCH_LIST="8.0;8.6"
    rf"""{_VARIABLE} ?[=:] ?["']?({_LIST_ITEM}(?:[ ;]{_LIST_ITEM})*)""",
    # nvcc's flags: -gencode=arch=compute_80,code=sm_80
    r"((?:-gencode[ =;]arch=\w+,code=[\w,\[\]]*[\w\]][ ;]*)+)",
)
# Two more ways in which PyTorch lists its capabilities. Neither tells a cubin from PTX.
_TORCH_BULLET = re.compile(r"- (\d\d?\.\d) which supports hardware CC")
_TORCH_RANGE = re.compile(r"supported by this version of PyTorch is\s+\((\d\d?\.\d)\) - \((\d\d?\.\d)\)")
_PTX_VERSIONS = re.compile(r"Unsupported \.version (\d)\.(\d); current version is '(\d)\.(\d)'")
_DRIVER_CUDA = re.compile(r"too old \(found version (\d{1,2})0(\d)0\)")
_DRIVER = re.compile(r"(?i)(?:driver|kmd)(?:[ _]version)?(?: is)?\s*[:=]?\s*([3-9]\d\d(?:\.\d+){0,2})\b")
# The CUDA release of the build, with the most reliable wording first. collect_env's "CUDA runtime version"
# is not among them, because it is only the version of the nvcc that collect_env found.
_BUILT_WITH = (
    r"CUDA used to build PyTorch *: (\d+)\.(\d)",
    r"\+cu(\d\d)(\d)\b",
    r"unsatisfied condition: cuda>=(\d+)\.(\d)",
    r"Runtime Version(?: =| +\d+\.\d /) (\d+)\.(\d)",
    r"(?i)(?:built|compiled) (?:with|against) CUDA (\d+)\.(\d)",
    r"Cuda compilation tools, release (\d+)\.(\d)",
)


class LogFacts(NamedTuple):
    """What a log names. Anything that it does not name is None or empty."""

    gpus: tuple[Gpu, ...]
    driver: Driver | None
    driver_cuda: Release | None  # the newest CUDA that the driver supports; some errors give only that
    built_with: Release | None
    target_lists: tuple[tuple[Target, ...], ...]  # each holds the targets of one build


def facts_in(text: str) -> LogFacts:
    built_with = None
    driver_cuda = None
    if match := _PTX_VERSIONS.search(text):
        built_with = release_of_ptx(int(match[1]), int(match[2]))
        driver_cuda = release_of_ptx(int(match[3]), int(match[4]))
    elif match := _DRIVER_CUDA.search(text):
        driver_cuda = Release(int(match[1]), int(match[2]))
    return LogFacts(
        gpus=tuple(_gpus_in(text)),
        driver=_driver_in(text),
        driver_cuda=driver_cuda,
        built_with=built_with or _build_release_in(text),
        target_lists=_target_lists_in(text),
    )


def _driver_in(text: str) -> Driver | None:
    versions = set(_DRIVER.findall(text))
    branches = {version.partition(".")[0] for version in versions}
    # Several branches mean several machines, and the log does not say which driver is on which.
    if len(branches) != 1:
        return None
    fullest_version = max(versions, key=lambda version: (len(version), version))
    try:
        return parse_driver(fullest_version)
    except ArchgenError:
        return None


def _build_release_in(text: str) -> Release | None:
    for pattern in _BUILT_WITH:
        if match := re.search(pattern, text):
            return Release(int(match[1][:2]), int(match[2]))
    return None


def _gpus_in(text: str) -> list[Gpu]:
    named_gpus: list[Gpu] = []
    for mention in _distinct_matches(_GPU_MENTION, text):
        gpu = _gpu_named_in(mention)
        if gpu and gpu not in named_gpus:
            named_gpus.append(gpu)
    capabilities: list[Capability] = []
    for mention in _distinct_matches(_CAPABILITY, text):
        capability = capability_in(mention)
        if capability and capability not in capabilities:
            capabilities.append(capability)

    # A stated capability comes from the device that failed, whereas a name may only be somebody's advice.
    if capabilities:
        return [_gpu_with(capability, named_gpus) for capability in capabilities]
    # Keep one GPU for each capability. It is the one named first, in the position of the one named last.
    by_capability = {gpu.capability: gpu for gpu in reversed(named_gpus)}
    return list(reversed(by_capability.values()))


def _gpu_with(capability: Capability, named_gpus: list[Gpu]) -> Gpu:
    """A GPU with this capability, under a name from the log if one of them fits."""
    for gpu in named_gpus:
        if same_chip(gpu.capability, capability):
            return gpu._replace(capability=capability)
    return Gpu(str(capability), capability)


def _gpu_named_in(mention: str) -> Gpu | None:
    """The GPU that the longest run of the mention's first words names, or else one named later in it."""
    words = mention.split()[:_MOST_NAME_WORDS]
    for length in range(len(words), 0, -1):
        if model := find(" ".join(words[:length])):
            return Gpu(model.name, model.capability)
    later_mention = _GPU_MENTION.search(mention, 1)
    return _gpu_named_in(later_mention[0]) if later_mention else None


def _target_lists_in(text: str) -> tuple[tuple[Target, ...], ...]:
    list_texts = []
    for pattern in _TARGET_LISTS:
        list_texts += _distinct_matches(re.compile(pattern), text)
    if not list_texts:
        # These do not tell a cubin from PTX, so they count only where the log has nothing better.
        list_texts.append(" ".join(_torch_capabilities_in(text)))
    target_lists = []
    for list_text in list_texts:
        with suppress(ArchgenError):
            target_lists.append(parse_list(list_text))
    return tuple(dict.fromkeys(target_lists))


def _torch_capabilities_in(text: str) -> list[str]:
    if bullets := _TORCH_BULLET.findall(text):
        return bullets
    if match := _TORCH_RANGE.search(text):
        return [match[1], match[2]]
    return []


def _distinct_matches(pattern: re.Pattern[str], text: str) -> list[str]:
    return list(dict.fromkeys(pattern.findall(text)))[:_MOST_MENTIONS]
