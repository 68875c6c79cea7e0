"""Each ecosystem's spelling of a plan."""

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
    spell: Callable[[Gencodes], str]
    variables: tuple[str, ...] = ()  # where the consumer reads it from the environment
    suffixes: str = "af"
    has_baseline: bool = False  # a cubin may come from another virtual architecture
    has_ptx_alone: bool = True
    has_cubin_alone: bool = True
    rejects: tuple[str, ...] = ()  # capabilities that no version of the consumer takes
    nearest: Callable[[BuildPlan], Gencodes] | None = None  # for one that chooses from a fixed list


class Spelling(NamedTuple):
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
    return ";".join(f"{code.number}-{'virtual' if code.kind is Kind.PTX else 'real'}" for code, _ in gencodes)


def _torch(gencodes: Gencodes) -> str:
    return ";".join(f"{cubin.capability}{cubin.suffix}{'+PTX' * ptx}" for cubin, ptx in _cubins(gencodes))


def _cupy(gencodes: Gencodes) -> str:
    return ";".join(map(str, gencodes))


def _xla(gencodes: Gencodes) -> str:
    return ",".join(f"{'compute' if ptx else 'sm'}_{cubin.number}" for cubin, ptx in _cubins(gencodes))


def _bazel(gencodes: Gencodes) -> str:
    codes: dict[Target, list[str]] = {}
    for code, virtual in sorted(gencodes, key=lambda each: (each.virtual, each.code.kind is Kind.CUBIN)):
        codes.setdefault(virtual, []).append(str(code))
    return ";".join(
        f"{virtual}" if each == [str(virtual)] else f"{virtual}:{','.join(each)}"
        for virtual, each in codes.items()
    )


def _spack(gencodes: Gencodes) -> str:
    return "cuda_arch=" + ",".join(cubin.number for cubin in _codes(gencodes, Kind.CUBIN))


def _opencv(gencodes: Gencodes) -> str:
    # OpenCV picks the numbers out whatever parts them, and a semicolon would end a shell command.
    cubins, ptx = (
        ",".join(str(code.capability) for code in _codes(gencodes, kind)) for kind in (Kind.CUBIN, Kind.PTX)
    )
    return f"-DCUDA_ARCH_BIN={cubins} -DCUDA_ARCH_PTX={ptx}"


def _clang(gencodes: Gencodes) -> str:
    # The last PTX option that matches wins, so `all` comes first.
    archs = [f"--offload-arch={cubin}" for cubin in _codes(gencodes, Kind.CUBIN)]
    with_ptx = [f"--cuda-include-ptx={cubin}" for cubin, ptx in _cubins(gencodes) if ptx]
    return " ".join([*archs, "--no-cuda-include-ptx=all", *with_ptx])


DIALECTS = {
    "nvcc": Dialect(_nvcc, ("NVCC_GENCODE",), has_baseline=True),
    "cmake": Dialect(_cmake, ("CUDAARCHS", "CMAKE_CUDA_ARCHITECTURES")),
    "torch": Dialect(
        _torch, ("TORCH_CUDA_ARCH_LIST",), "a", has_ptx_alone=False, rejects=("3.0", "3.2", "8.8")
    ),
    "cupy": Dialect(_cupy, ("CUPY_NVCC_GENERATE_CODE",), has_baseline=True),
    "xla": Dialect(_xla, ("HERMETIC_CUDA_COMPUTE_CAPABILITIES",), "a", has_ptx_alone=False),
    "bazel": Dialect(_bazel, has_baseline=True),
    "spack": Dialect(_spack, has_ptx_alone=False, has_cubin_alone=False),
    "opencv": Dialect(_opencv, suffixes=""),
    "clang": Dialect(_clang, has_ptx_alone=False),
    "kokkos": Dialect(spell_kokkos, nearest=nearest_kokkos),
    "flash-attn": Dialect(spell_flash_attention, ("FLASH_ATTN_CUDA_ARCHS",), nearest=nearest_flash_attention),
}


def spell(plan: BuildPlan, name: str) -> Spelling:
    """The nearest that a dialect comes to the plan. It refuses to cost a fleet GPU its native code."""
    dialect = DIALECTS[name]
    sayable = dialect.nearest(plan) if dialect.nearest else _nearest(plan, dialect)
    rejections = tuple(_rejections(sayable, name))
    if sayable == plan.gencodes:
        return Spelling(dialect.spell(sayable), rejections)
    images = images_of(sayable, plan.toolkit)
    for gpu, planned in plan.loads:
        outcome = load(images, gpu).outcome
        if planned.image and outcome not in (*NATIVE, planned.outcome):
            raise RefusedError(
                f"the {name} format cannot say {planned.image.target}, so {gpu} would lose its native code",
                place=gpu.place,
                hint="pass the flags of --format nvcc to the compiler directly, or change `features`",
            )
    lost = [_brief(gencode) for gencode in plan.gencodes if gencode not in sayable]
    added = [_brief(gencode) for gencode in sayable if gencode not in plan.gencodes]
    changes = [f"{verb} {listed(each, 30)}" for verb, each in (("leaves out", lost), ("adds", added)) if each]
    warning = f"the {name} format cannot say the plan exactly: it {' and '.join(changes)}"
    return Spelling(dialect.spell(sayable), (warning, *rejections))


def exports(plan: BuildPlan) -> Spelling:
    """Shell lines that steer any build which reads one of the dialects' variables."""
    import shlex

    lines, warnings = list[str](), list[str]()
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
    """What is well formed, and still refused by some versions of the consumer."""
    for of, pattern, warning in rows("consumers"):
        if of == name and (hit := [code for code, _ in gencodes if re.fullmatch(pattern, code.number)]):
            yield warning.format(targets=listed(hit))


def _nearest(plan: BuildPlan, dialect: Dialect) -> Gencodes:
    said = {
        Gencode(code, gencode.virtual) if dialect.has_baseline else Gencode.of(code)
        for gencode in plan.gencodes
        for code in _stand_ins(gencode.code, plan, dialect)
        if str(code.capability) not in dialect.rejects
    }
    cubins = _codes(tuple(said), Kind.CUBIN)
    if not dialect.has_ptx_alone:
        for ptx in _codes(tuple(said), Kind.PTX):
            # nvcc rejects sm_100 beside sm_100f, so there the PTX rides on the family's cubin.
            family = Target(Kind.CUBIN, ptx.capability, "f")
            carrier = family if family in cubins else ptx._replace(kind=Kind.CUBIN)
            said.remove(Gencode.of(ptx))
            said |= {Gencode.of(carrier), Gencode.of(carrier._replace(kind=Kind.PTX))}
    if not dialect.has_cubin_alone:
        said |= {Gencode.of(cubin._replace(kind=Kind.PTX)) for cubin in cubins}
    return tuple(sorted(said))


def _stand_ins(code: Target, plan: BuildPlan, dialect: Dialect) -> Iterator[Target]:
    """The target itself; else `a` targets, which keep a family's features; else the plain one."""
    if code.suffix in dialect.suffixes:
        yield code
    elif "a" in dialect.suffixes:
        users = (gpu for gpu, answer in plan.loads if answer.image and answer.image.target == code)
        specific = {Target(Kind.CUBIN, capability, "a") for gpu in users for capability in identities(gpu)}
        yield from specific & plan.toolkit.cubins
    else:
        yield code._replace(suffix="")


def _brief(gencode: Gencode) -> str:
    return (
        str(gencode.code) if gencode == Gencode.of(gencode.code) else f"{gencode.code} from {gencode.virtual}"
    )
