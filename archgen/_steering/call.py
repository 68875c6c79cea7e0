"""What one run of nvcc reads, makes and asks for."""

import os
import re
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from archgen._base.errors import ArchgenError
from archgen._catalog.target_lists import ARCHITECTURE_OPTIONS, OPEN_ENDED, nvcc_gencodes
from archgen._model.code import Kind
from archgen._steering.command_line import CommandLine, Option
from archgen._steering.targets import Request


class Job(Enum):
    QUESTION = "question"  # about nvcc itself
    PROBE = "probe"  # a build system trying the compiler out
    HOST = "host"  # makes no device code, but sees __CUDA_ARCH_LIST__
    SINGLE = "single"  # makes one image, of one architecture
    COMPILE = "compile"
    LINK = "link"


LTO_OPTIONS = ("-dlto", "--dlink-time-opt", "-lto", "--lto")
_QUESTIONS = "-V --version -h --help -code-ls --list-gpu-code -arch-ls --list-gpu-arch -clean --clean-targets"
_DEVICE_LINK = ("-dlink", "--device-link")
# Each phase's options, its job, and the ending of its output. Of several, the first here wins.
_PHASES = (
    ("-E --preprocess -M --generate-dependencies -MM --generate-nonsystem-dependencies", Job.HOST, ""),
    ("-fdevice-syntax-only --fdevice-syntax-only", Job.HOST, ""),
    ("-ptx --ptx", Job.SINGLE, ".ptx"),
    ("-cubin --cubin", Job.SINGLE, ".cubin"),
    ("-optix-ir --optix-ir", Job.SINGLE, ".optixir"),
    ("-ltoir --ltoir", Job.SINGLE, ".ltoir"),
    ("-cuda --cuda", Job.COMPILE, ".cu.cpp.ii"),
    ("-fatbin --fatbin", Job.COMPILE, ".fatbin"),
    ("-c --compile -dc --device-c -dw --device-w -dlink --device-link", Job.COMPILE, ".o"),
    ("-lib --lib", Job.COMPILE, ".a"),
)
# The files with which CMake, Meson and Autoconf test a compiler.
_PROBE = re.compile(
    r"/(CMakeFiles/(CMakeTmp|CMakeScratch|[^/]+/CompilerId\w+)|meson-private)/"
    r"|/(__cmake_determine_cuda|CMakeCUDACompiler\w+\.cu|conftest\.\w+)$"
)


class Call(NamedTuple):
    job: Job
    sources: tuple[str, ...] = ()  # of device code; this and the next two are absolute paths
    objects: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    ending: str = ""  # that nvcc gives to this kind of output
    request: Request = Request()
    obstacle: str = ""  # why it cannot be steered
    dry_run: bool = False

    @property
    def subjects(self) -> tuple[str, ...]:
        return subjects_of(self.sources, self.outputs)


def subjects_of(sources: tuple[str, ...], outputs: tuple[str, ...]) -> tuple[str, ...]:
    """What people know a call by: its sources, or what it links."""
    return sources or outputs or ("nvcc",)


def understand(line: CommandLine, folder: str) -> Call:
    """`folder` is the one that nvcc runs in."""
    options = line.options
    values = {option.name: option.value for option in options}
    inputs = [os.path.normpath(os.path.join(folder, each.value)) for each in options if not each.name]
    if not inputs or values.keys() & _QUESTIONS.split():
        return Call(Job.QUESTION)
    phase = next((each for each in _PHASES if values.keys() & each[0].split()), ("", Job.LINK, ".out"))
    _, job, ending = phase
    device_link = bool(values.keys() & _DEVICE_LINK)
    objects = tuple(path for path in inputs if path.endswith((".o", ".obj", ".a", ".lib")))
    sources = tuple(
        path for path in inputs if _is_device_source(path, values.get("-x")) and path not in objects
    )
    if job is Job.COMPILE and (device_link or not sources):
        job = Job.LINK if device_link else Job.HOST
    outputs = _outputs(values, sources, ending, device_link, folder)
    if any(map(is_probe, (*inputs, *outputs))):
        return Call(Job.PROBE)

    compiles_lto = bool(sources and values.keys() & LTO_OPTIONS)
    obstacle = _obstacle(job, phase[0].partition(" ")[0], sources, compiles_lto)
    try:
        request = _request(options, compiles_lto and job is not Job.LINK)
    except ArchgenError as error:
        request, obstacle = Request(), error.fact
    dry_run = bool(values.keys() & {"-dryrun", "--dryrun"})
    return Call(job, sources, objects, outputs, ending, request, obstacle, dry_run)


def is_probe(path: str) -> bool:
    return path == os.devnull or bool(_PROBE.search(path))


def _is_device_source(path: str, language: str | None) -> bool:
    return language == "cu" if language else path.endswith((".cu", ".ptx", ".cubin"))


def _outputs(
    values: dict[str, str], sources: Sequence[str], ending: str, device_link: bool, folder: str
) -> tuple[str, ...]:
    stems = [os.path.splitext(os.path.basename(source))[0] for source in sources]
    if device_link or ending in (".out", ".a"):
        stems = ["a_dlink" if device_link else "a"]
    names = (
        [values["-o"]]
        if "-o" in values
        else [os.path.join(values.get("-odir", ""), stem + ending) for stem in stems]
    )
    return tuple(os.path.normpath(os.path.join(folder, name)) for name in names)


def _obstacle(job: Job, phase: str, sources: Sequence[str], compiles_lto: bool) -> str:
    if job is Job.SINGLE:
        return f"{phase} takes a single architecture"
    if any(source.endswith((".ptx", ".cubin")) for source in sources):
        return "its input is already compiled for an architecture"
    if job is Job.LINK and compiles_lto:
        return "with -dlto, a call that both compiles and links takes a single architecture"
    return ""


def _request(options: Sequence[Option], as_lto: bool) -> Request:
    chosen = [(option.name, option.value) for option in options if option.name in ARCHITECTURE_OPTIONS]
    targets = {gencode.code for gencode in nvcc_gencodes(chosen)}
    if as_lto:
        targets = {each._replace(kind=Kind.LTO) if each.kind is Kind.CUBIN else each for each in targets}
    arch = dict(chosen).get("-arch", "")
    return Request(frozenset(targets), arch if arch in OPEN_ENDED else "", as_lto)
