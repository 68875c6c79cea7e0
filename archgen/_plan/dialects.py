"""Write a plan in each build system's own notation for architectures, which is called a dialect."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from archgen._base.errors import RefusedError
from archgen._base.phrases import listed
from archgen._catalog.tables import rows
from archgen._model.code import NATIVE, Gencode, Kind, Target
from archgen._model.plan import BuildPlan, images_of
from archgen._plan.fixed_lists import (
    Gencodes,
    nearest_flash_attention,
    nearest_kokkos,
    spell_flash_attention,
    spell_kokkos,
)
from archgen._rule import identities, load


class Dialect(NamedTuple):
    """How one consumer of a plan writes architectures, and what its notation can express."""

    spell: Callable[[Gencodes], str]
    variables: tuple[str, ...] = ()  # where the consumer reads it from the environment
    suffixes: str = "af"  # the suffixes of targets that it can express
    has_baseline: bool = False  # a cubin may come from another virtual architecture
    has_ptx_alone: bool = True  # it can ask for PTX without the cubin of the same target
    has_cubin_alone: bool = True  # it can ask for a cubin without the PTX of the same target
    rejects: tuple[str, ...] = ()  # capabilities that no version of the consumer takes
    nearest: Callable[[BuildPlan], Gencodes] | None = None  # for a consumer with a fixed list


class Spelling(NamedTuple):
    """A plan as text, with warnings about where the text differs from it or may be rejected."""

    text: str
    warnings: tuple[str, ...]


def _codes(gencodes: Gencodes, kind: Kind) -> list[Target]:
    return [gencode.code for gencode in gencodes if gencode.code.kind is kind]


def _cubins(gencodes: Gencodes) -> list[tuple[Target, bool]]:
    """Each cubin, and whether its PTX is wanted too."""
    ptx = _codes(gencodes, Kind.PTX)
    return [(cubin, cubin._replace(kind=Kind.PTX) in ptx) for cubin in _codes(gencodes, Kind.CUBIN)]


def _nvcc(gencodes: Gencodes) -> str:
    return " ".join(gencode.flag for gencode in gencodes)


def _cmake(gencodes: Gencodes) -> str:
    entries = []
    for code, _ in gencodes:
        kind = "virtual" if code.kind is Kind.PTX else "real"
        entries.append(f"{code.number}-{kind}")
    return ";".join(entries)


def _torch(gencodes: Gencodes) -> str:
    entries = []
    for cubin, has_ptx in _cubins(gencodes):
        entry = f"{cubin.capability}{cubin.suffix}"
        entries.append(f"{entry}+PTX" if has_ptx else entry)
    return ";".join(entries)


def _cupy(gencodes: Gencodes) -> str:
    return ";".join(map(str, gencodes))


def _xla(gencodes: Gencodes) -> str:
    entries = []
    for cubin, has_ptx in _cubins(gencodes):
        prefix = "compute" if has_ptx else "sm"
        entries.append(f"{prefix}_{cubin.number}")
    return ",".join(entries)


def _bazel(gencodes: Gencodes) -> str:
    ptx_first = sorted(gencodes, key=lambda gencode: (gencode.virtual, gencode.code.kind is Kind.CUBIN))
    codes_by_virtual: dict[str, list[str]] = {}
    for code, virtual in ptx_first:
        codes_by_virtual.setdefault(str(virtual), []).append(str(code))
    return ";".join(
        virtual if codes == [virtual] else f"{virtual}:{','.join(codes)}"
        for virtual, codes in codes_by_virtual.items()
    )


def _spack(gencodes: Gencodes) -> str:
    return "cuda_arch=" + ",".join(cubin.number for cubin in _codes(gencodes, Kind.CUBIN))


def _opencv(gencodes: Gencodes) -> str:
    # OpenCV accepts any separator between the numbers, and a semicolon would end a shell command.
    cubins = ",".join(str(code.capability) for code in _codes(gencodes, Kind.CUBIN))
    ptx = ",".join(str(code.capability) for code in _codes(gencodes, Kind.PTX))
    return f"-DCUDA_ARCH_BIN={cubins} -DCUDA_ARCH_PTX={ptx}"


def _clang(gencodes: Gencodes) -> str:
    # The last PTX option that matches wins, so `all` comes first.
    archs = [f"--offload-arch={cubin}" for cubin in _codes(gencodes, Kind.CUBIN)]
    with_ptx = [f"--cuda-include-ptx={cubin}" for cubin, has_ptx in _cubins(gencodes) if has_ptx]
    return " ".join([*archs, "--no-cuda-include-ptx=all", *with_ptx])


DIALECTS = {
    "nvcc": Dialect(_nvcc, variables=("NVCC_GENCODE",), has_baseline=True),
    "cmake": Dialect(_cmake, variables=("CUDAARCHS", "CMAKE_CUDA_ARCHITECTURES")),
    "torch": Dialect(
        _torch,
        variables=("TORCH_CUDA_ARCH_LIST",),
        suffixes="a",
        has_ptx_alone=False,
        rejects=("3.0", "3.2", "8.8"),
    ),
    "cupy": Dialect(_cupy, variables=("CUPY_NVCC_GENERATE_CODE",), has_baseline=True),
    "xla": Dialect(
        _xla, variables=("HERMETIC_CUDA_COMPUTE_CAPABILITIES",), suffixes="a", has_ptx_alone=False
    ),
    "bazel": Dialect(_bazel, has_baseline=True),
    "spack": Dialect(_spack, has_ptx_alone=False, has_cubin_alone=False),
    "opencv": Dialect(_opencv, suffixes=""),
    "clang": Dialect(_clang, has_ptx_alone=False),
    "kokkos": Dialect(spell_kokkos, nearest=nearest_kokkos),
    "flash-attn": Dialect(
        spell_flash_attention, variables=("FLASH_ATTN_CUDA_ARCHS",), nearest=nearest_flash_attention
    ),
}


def spell(plan: BuildPlan, name: str) -> Spelling:
    """Write the plan in the dialect `name`, as nearly as that dialect can.

    If the nearest spelling would cost a GPU of the fleet its native code, raise RefusedError.
    """
    dialect = DIALECTS[name]
    gencodes = dialect.nearest(plan) if dialect.nearest else _nearest(plan, dialect)
    rejections = tuple(_rejections(gencodes, name))
    if gencodes == plan.gencodes:
        return Spelling(dialect.spell(gencodes), rejections)
    images = images_of(gencodes, plan.toolkit)
    for gpu, planned in plan.loads:
        outcome = load(images, gpu).outcome
        if planned.image and outcome not in (*NATIVE, planned.outcome):
            raise RefusedError(
                f"the {name} format cannot say {planned.image.target}, so {gpu} would lose its native code",
                place=gpu.place,
                hint="pass the flags of --format nvcc to the compiler directly, or change `features`",
            )
    changes = []
    if lost := [_brief(gencode) for gencode in plan.gencodes if gencode not in gencodes]:
        changes.append(f"leaves out {listed(lost, 30)}")
    if added := [_brief(gencode) for gencode in gencodes if gencode not in plan.gencodes]:
        changes.append(f"adds {listed(added, 30)}")
    warning = f"the {name} format cannot say the plan exactly: it {' and '.join(changes)}"
    return Spelling(dialect.spell(gencodes), (warning, *rejections))


def exports(plan: BuildPlan) -> Spelling:
    """Shell lines that steer any build which reads one of the dialects' variables."""
    import shlex

    lines: list[str] = []
    warnings: list[str] = []
    for name, dialect in DIALECTS.items():
        try:
            for variable in dialect.variables:
                spelling = spell(plan, name)
                lines.append(f"export {variable}={shlex.quote(spelling.text)}")
                warnings += spelling.warnings
        except RefusedError as error:
            warnings.append(f"{listed(dialect.variables)} is left out: {error.fact}")
    return Spelling("\n".join(lines), tuple(dict.fromkeys(warnings)))


def _rejections(gencodes: Gencodes, name: str) -> Iterator[str]:
    """Yield warnings about targets that the dialect can express, but some versions of its consumer reject."""
    for dialect_name, pattern, warning in rows("consumers"):
        if dialect_name != name:
            continue
        if rejected := [code for code, _ in gencodes if re.fullmatch(pattern, code.number)]:
            yield warning.format(targets=listed(rejected))


def _nearest(plan: BuildPlan, dialect: Dialect) -> Gencodes:
    """The gencodes that come nearest to the plan's, among those that the dialect can express."""
    gencodes: set[Gencode] = set()
    for planned in plan.gencodes:
        for code in _substitutes(planned.code, plan, dialect):
            if str(code.capability) not in dialect.rejects:
                gencodes.add(Gencode(code, planned.virtual) if dialect.has_baseline else Gencode.of(code))
    cubins = _codes(tuple(gencodes), Kind.CUBIN)
    if not dialect.has_ptx_alone:
        for ptx in _codes(tuple(gencodes), Kind.PTX):
            # The PTX needs a cubin beside it. nvcc rejects sm_100 beside sm_100f, so prefer the family's.
            family_cubin = Target(Kind.CUBIN, ptx.capability, "f")
            cubin = family_cubin if family_cubin in cubins else ptx._replace(kind=Kind.CUBIN)
            gencodes.remove(Gencode.of(ptx))
            gencodes |= {Gencode.of(cubin), Gencode.of(cubin._replace(kind=Kind.PTX))}
    if not dialect.has_cubin_alone:
        gencodes |= {Gencode.of(cubin._replace(kind=Kind.PTX)) for cubin in cubins}
    return tuple(sorted(gencodes))


def _substitutes(code: Target, plan: BuildPlan, dialect: Dialect) -> set[Target]:
    """The targets that the dialect writes for a planned one.

    That is the target itself if the dialect has its suffix. Otherwise it is the `a` targets of the GPUs that
    load it, which keep a family's features, or failing those the target without its suffix.
    """
    if code.suffix in dialect.suffixes:
        return {code}
    if "a" not in dialect.suffixes:
        return {code._replace(suffix="")}
    gpus = [gpu for gpu, answer in plan.loads if answer.image and answer.image.target == code]
    specific = {Target(Kind.CUBIN, capability, "a") for gpu in gpus for capability in identities(gpu)}
    return specific & plan.toolkit.cubins


def _brief(gencode: Gencode) -> str:
    if gencode == Gencode.of(gencode.code):
        return str(gencode.code)
    return f"{gencode.code} from {gencode.virtual}"
