"""Read a list of architectures in nvcc's, CMake's or PyTorch's spelling."""

import re
from collections.abc import Iterable, Iterator

from archgen._base.errors import ArchgenError, did_you_mean
from archgen._base.phrases import shortened
from archgen._catalog.tables import rows
from archgen._model.code import Gencode, Kind, Target
from archgen._model.versions import capability_in

# What these values of `-arch` mean depends on the build host's GPU or toolkit.
OPEN_ENDED = ("native", "all", "all-major")
# Each spelling of nvcc's architecture options, and its short form.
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
    """The distinct targets, in order, that a build with this list of architectures holds."""
    options: list[tuple[str, str]] = []
    targets: set[Target] = set()
    words = iter(re.sub(r"""["'\\]""", "", text).replace(";", " ").split())
    for word in words:
        name, equals, value = word.partition("=")
        if name in ARCHITECTURE_OPTIONS:
            options.append((name, value if equals else next(words, "")))
        else:
            for entry in re.findall(r"[^][(),]+", word):
                targets.update(_targets_of_entry(entry))
    for name, value in options:
        if ARCHITECTURE_OPTIONS[name] == "-arch":
            _refuse_open_ended(value)
    targets.update(gencode.code for gencode in nvcc_gencodes(options))
    if not targets:
        raise ArchgenError("the list of architectures is empty", hint=_HINT)
    return tuple(sorted(targets))


def nvcc_gencodes(options: Iterable[tuple[str, str]]) -> tuple[Gencode, ...]:
    """What nvcc builds for these architecture options, which are pairs of a name and a value.

    An `-arch` whose value is in OPEN_ENDED adds nothing.
    """
    values: dict[str, list[str]] = {"-arch": [], "-code": [], "-gencode": []}
    for name, value in options:
        values[ARCHITECTURE_OPTIONS[name]].append(value.replace('"', ""))
    gencodes = {gencode for value in values["-gencode"] for gencode in _gencode_option(value)}
    arch = values["-arch"][-1] if values["-arch"] else None  # nvcc keeps the last
    if values["-code"]:
        if arch is None:
            raise ArchgenError("-code is given without -arch", hint="add -arch=compute_XY")
        gencodes.update(_gencodes_of(arch, ",".join(values["-code"])))
    elif arch is not None and arch not in OPEN_ENDED:
        gencodes.update(map(Gencode.of, _arch_shorthand(_nvcc_target(arch))))
    return tuple(sorted(gencodes))


def cmake_targets(entry: str) -> list[Target] | None:
    """The targets of one entry of CUDA_ARCHITECTURES: `90-real`, `90-virtual`, or `90` for both."""
    match = re.fullmatch(r"([0-9]{2,3})([af]?)(-real|-virtual)?", entry)
    if not match or not (capability := capability_in(match[1])):
        return None
    kinds = {"-real": [Kind.CUBIN], "-virtual": [Kind.PTX], None: [Kind.CUBIN, Kind.PTX]}[match[3]]
    return [Target(kind, capability, match[2]) for kind in kinds]


def named_target(name: str) -> Target | None:
    """The target that `sm_90a`, `compute_80` or `lto_80` names, or None for any other text."""
    match = re.fullmatch(r"(sm|compute|lto)_([0-9]{2,3})([af]?)", name)
    if not match or not (capability := capability_in(match[2])):
        return None
    return Target(_KINDS[match[1]], capability, match[3])


def _targets_of_entry(entry: str) -> list[Target]:
    _refuse_open_ended(entry)
    if target := named_target(entry):
        return [target]
    if targets := cmake_targets(entry) or _torch_targets(entry):
        return targets
    names = dict(rows("torch_names"))
    if entry in names:
        return [target for number in names[entry].split() for target in _targets_of_entry(number)]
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
    kinds = [Kind.CUBIN, Kind.PTX] if match[3] else [Kind.CUBIN]
    return [Target(kind, capability, match[2]) for kind in kinds]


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
    arch = r"arch=(?P<arch>\w+)"
    code = r"code=\[?(?P<code>[\w,]+)\]?"
    match = re.fullmatch(f"{arch},{code}", value) or re.fullmatch(f"{code},{arch}", value)
    if not match:
        hint = "write it as arch=compute_90,code=sm_90"
        raise ArchgenError(f"'{shortened(value)}' is not a value of -gencode", hint=hint)
    return _gencodes_of(match["arch"], match["code"])


def _gencodes_of(arch: str, codes: str) -> Iterator[Gencode]:
    virtual = _nvcc_target(arch)
    if virtual.kind is Kind.CUBIN:
        hint = f"write compute_{virtual.number} there"
        raise ArchgenError(f"'{arch}' stands where nvcc needs a virtual architecture", hint=hint)
    for code in map(_nvcc_target, codes.split(",")):
        # From a family's virtual architecture, nvcc makes a family's cubin whatever the code is called.
        if virtual.suffix == "f" and code.kind is Kind.CUBIN and not code.suffix:
            code = code._replace(suffix="f")
        yield Gencode(code, virtual._replace(kind=Kind.PTX))
