"""Read a list of architectures in nvcc's, CMake's or PyTorch's spelling."""

import re
from collections.abc import Iterable, Iterator

from archgen._base.errors import ArchgenError, did_you_mean
from archgen._base.phrases import shortened
from archgen._catalog.tables import rows
from archgen._model.code import Gencode, Kind, Target
from archgen._model.versions import capability_in

# These mean what the build host's GPU or toolkit makes of them.
OPEN_ENDED = ("native", "all", "all-major")
ARCHITECTURE_OPTIONS = {
    "-arch": "-arch",
    "--gpu-architecture": "-arch",
    "-code": "-code",
    "--gpu-code": "-code",
    "-gencode": "-gencode",
    "--generate-code": "-gencode",
}
_KINDS = {"sm": Kind.CUBIN, "compute": Kind.PTX, "lto": Kind.LTO}
_HINT = "write it as '8.0;9.0+PTX', '80-real;90', 'sm_80 compute_90' or nvcc's -gencode flags"


def parse_list(text: str) -> tuple[Target, ...]:
    """What a build with this published list holds, sorted and each once."""
    options, targets = list[tuple[str, str]](), set[Target]()
    words = iter(re.sub(r"""["'\\]""", "", text).replace(";", " ").split())
    for word in words:
        name, equals, value = word.partition("=")
        if name in ARCHITECTURE_OPTIONS:
            options.append((name, value if equals else next(words, "")))
        else:
            targets.update(each for entry in re.findall(r"[^][(),]+", word) for each in _entry(entry))
    for name, value in options:
        if ARCHITECTURE_OPTIONS[name] == "-arch":
            _refuse_open_ended(value)
    targets.update(gencode.code for gencode in nvcc_gencodes(options))
    if not targets:
        raise ArchgenError("the list of architectures is empty", hint=_HINT)
    return tuple(sorted(targets))


def nvcc_gencodes(options: Iterable[tuple[str, str]]) -> tuple[Gencode, ...]:
    """What nvcc makes of its architecture options, given as names and values. Open-ended ones add nothing."""
    values: dict[str, list[str]] = {"-arch": [], "-code": [], "-gencode": []}
    for name, value in options:
        values[ARCHITECTURE_OPTIONS[name]].append(value.replace('"', ""))
    found = {gencode for value in values["-gencode"] for gencode in _gencode_option(value)}
    arch = values["-arch"][-1] if values["-arch"] else None  # nvcc keeps the last
    if values["-code"]:
        if arch is None:
            raise ArchgenError("-code is given without -arch", hint="add -arch=compute_XY")
        found.update(_pairs(arch, ",".join(values["-code"])))
    elif arch is not None and arch not in OPEN_ENDED:
        found.update(map(Gencode.of, _arch_shorthand(_nvcc_target(arch))))
    return tuple(sorted(found))


def cmake_targets(entry: str) -> list[Target] | None:
    """One entry of CUDA_ARCHITECTURES: `90-real`, `90-virtual`, or `90` for both."""
    match = re.fullmatch(r"([0-9]{2,3})([af]?)(-real|-virtual)?", entry)
    if not match or not (capability := capability_in(match[1])):
        return None
    kinds = {"-real": [Kind.CUBIN], "-virtual": [Kind.PTX], None: [Kind.CUBIN, Kind.PTX]}[match[3]]
    return [Target(kind, capability, match[2]) for kind in kinds]


def named_target(name: str) -> Target | None:
    """`sm_90a`, `compute_80` or `lto_80`."""
    match = re.fullmatch(r"(sm|compute|lto)_([0-9]{2,3})([af]?)", name)
    if not match or not (capability := capability_in(match[2])):
        return None
    return Target(_KINDS[match[1]], capability, match[3])


def _entry(entry: str) -> list[Target]:
    _refuse_open_ended(entry)
    if target := named_target(entry):
        return [target]
    if targets := cmake_targets(entry) or _torch_targets(entry):
        return targets
    names = dict(rows("torch_names"))
    if entry in names:
        return [target for each in names[entry].split() for target in _entry(each)]
    raise ArchgenError(
        f"'{shortened(entry)}' is not an architecture", hint=did_you_mean(entry, names) + _HINT
    )


def _refuse_open_ended(entry: str) -> None:
    if entry.lower() in (*OPEN_ENDED, "auto", "common"):  # the last two are PyTorch's, through CMake
        fact = f"'{entry}' depends on the machine and the toolkit that ran the build, so it cannot be judged"
        raise ArchgenError(fact, hint="list the architectures themselves, or check the built files")


def _torch_targets(entry: str) -> list[Target] | None:
    match = re.fullmatch(r"([0-9]{1,2}\.[0-9])([af]?)(\+PTX)?", entry)
    if not match or not (capability := capability_in(match[1])):
        return None
    return [Target(kind, capability, match[2]) for kind in (Kind.CUBIN, Kind.PTX)[: 2 if match[3] else 1]]


def _nvcc_target(name: str) -> Target:
    if target := named_target(name):
        return target
    raise ArchgenError(
        f"'{shortened(name)}' is not one of nvcc's targets", hint="write it as sm_90 or compute_90"
    )


def _arch_shorthand(target: Target) -> set[Target]:
    """`-arch` alone adds the target's PTX, and for an `a` or `f` target the generic PTX as well."""
    if target.kind is Kind.LTO:
        return {target}
    return {target, target._replace(kind=Kind.PTX), Target(Kind.PTX, target.capability)}


def _gencode_option(value: str) -> Iterator[Gencode]:
    match = re.fullmatch(r"arch=(?P<arch>\w+),code=\[?(?P<code>[\w,]+)\]?", value) or re.fullmatch(
        r"code=\[?(?P<code>[\w,]+)\]?,arch=(?P<arch>\w+)", value
    )
    if not match:
        hint = "write it as arch=compute_90,code=sm_90"
        raise ArchgenError(f"'{shortened(value)}' is not a value of -gencode", hint=hint)
    return _pairs(match["arch"], match["code"])


def _pairs(arch: str, codes: str) -> Iterator[Gencode]:
    virtual = _nvcc_target(arch)
    if virtual.kind is Kind.CUBIN:
        hint = f"write compute_{virtual.number} there"
        raise ArchgenError(f"'{arch}' stands where nvcc needs a virtual architecture", hint=hint)
    for code in map(_nvcc_target, codes.split(",")):
        # From a family's virtual architecture, nvcc makes a family's cubin whatever the code is called.
        if virtual.suffix == "f" and code.kind is Kind.CUBIN and not code.suffix:
            code = code._replace(suffix="f")
        yield Gencode(code, virtual._replace(kind=Kind.PTX))
