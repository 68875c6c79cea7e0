"""Find nvcc, and ask it what it can compile."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from subprocess import DEVNULL, PIPE, STDOUT, Popen, TimeoutExpired

from archgen._base.errors import ArchgenError
from archgen._catalog.toolkits import known_toolkit
from archgen._model.code import Kind, numbered_target
from archgen._model.plan import Toolkit
from archgen._model.versions import parse_release

TIMEOUT = 30  # seconds; it answers in a few hundredths
_PROGRAM = "nvcc.exe" if os.name == "nt" else "nvcc"
_HINT = "give a working compiler with --nvcc PATH, or plan without one by --cuda X.Y"
_ABOUT_ITSELF = (["--version"], ["--help"])


def choose_toolkit(nvcc: str | None, cuda: str | None) -> Toolkit | None:
    """The compiler or release that was named, else the nvcc that is found, else None."""
    if nvcc is not None and cuda is not None:
        raise ArchgenError("both nvcc and cuda were given", hint="give one of them")
    if cuda is not None:
        return known_toolkit(parse_release(cuda))
    if nvcc == "":
        raise ArchgenError("the path of nvcc is empty", hint=_HINT)
    nvcc = nvcc or find_nvcc()
    return ask_nvcc(nvcc) if nvcc else None


@contextmanager
def choosing_toolkit(nvcc: str | None, cuda: str | None) -> Iterator[Callable[[], Toolkit | None]]:
    """`choose_toolkit`, with nvcc already at work. Errors wait for the call, so the block's come first."""
    program, started = None, {}
    if cuda is None and (program := find_nvcc() if nvcc is None else nvcc):
        with suppress(ArchgenError):  # `choose_toolkit` will meet it again
            started = _start(program, *_ABOUT_ITSELF)

    def toolkit() -> Toolkit | None:
        if started and program:
            return _described(program, *_answers(program, started))
        return choose_toolkit(nvcc, cuda)

    try:
        yield toolkit
    finally:
        for process in started.values():
            if process.returncode is None:
                _end(process)


def find_nvcc() -> str | None:
    """What the environment names, then PATH, the usual folder, and a PyPI or conda toolkit."""
    if named := _named_by_cudacxx():
        return named
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    folders = [os.path.join(home, "bin") for home in homes if home]
    for folder in (*folders, *os.get_exec_path(), "/usr/local/cuda/bin"):
        candidate = os.path.join(folder, _PROGRAM)
        if os.path.isfile(candidate) and os.access(candidate, os.X_OK):
            return candidate
    from cuda.pathfinder import find_nvidia_binary_utility

    found: str | None = find_nvidia_binary_utility("nvcc")
    return found


def ask_nvcc(nvcc: str) -> Toolkit:
    return _described(nvcc, *_answers(nvcc, _start(nvcc, *_ABOUT_ITSELF)))


def _described(nvcc: str, banner: str, manual: str) -> Toolkit:
    version = re.search(r"release (\d+\.\d+)", banner)
    # `--list-gpu-code` would be simpler, but it leaves out the `a` and `f` targets.
    allowed = manual.partition("\n--gpu-code")[2].partition("\n--")[0].partition("Allowed values")[2]
    numbers = re.findall(r"'sm_(\d+[af]?)'", allowed)
    if not version or not numbers:
        raise ArchgenError("it does not answer as nvcc does", place=nvcc, hint=_HINT)
    cubins = frozenset(numbered_target(Kind.CUBIN, number) for number in numbers)
    return Toolkit(parse_release(version[1]), cubins, nvcc)


def library_folders(nvcc: str) -> list[str]:
    """Where the toolkit's libraries are. nvcc may be a wrapper script, so its own path does not tell."""
    (steps,) = _answers(nvcc, _start(nvcc, ["--dryrun", "-c", "probe.cu"]))
    settings = dict(re.findall(r"(?m)^#\$ (\w+)=(.*)$", steps))
    folders = re.findall(r'"(?:-L|/LIBPATH:)([^"]+)"', settings.get("LIBRARIES", ""))
    if "TOP" in settings:
        folders.append(os.path.join(settings["TOP"], "lib"))  # PyPI's nvcc names a lib64 that it lacks
    return [os.path.normpath(folder) for folder in folders if os.path.isdir(folder)]


def _named_by_cudacxx() -> str:
    """CMake lets the variable carry options after the program, and name clang."""
    named = os.environ.get("CUDACXX", "").split(" -")[0]
    return "" if "clang" in os.path.basename(named) else named


def _start(nvcc: str, *questions: list[str]) -> "dict[str, Popen[bytes]]":
    """Ask them all at once. Each process goes by its first option."""
    try:
        return {
            each[0]: Popen([nvcc, *each], stdin=DEVNULL, stdout=PIPE, stderr=STDOUT) for each in questions
        }
    except OSError as error:
        hint = "$CUDACXX names it; correct or unset that" if nvcc == _named_by_cudacxx() else _HINT
        raise ArchgenError(f"cannot run it: {error.strerror}", place=nvcc, hint=hint) from None


def _answers(nvcc: str, started: "dict[str, Popen[bytes]]") -> list[str]:
    try:
        answers = [each.communicate(timeout=TIMEOUT)[0].decode(errors="replace") for each in started.values()]
    except TimeoutExpired:
        for process in started.values():
            _end(process)
        raise ArchgenError(f"it did not answer in {TIMEOUT} s", place=nvcc, hint=_HINT) from None
    for (option, process), answer in zip(started.items(), answers, strict=True):
        if process.returncode:
            said = answer.strip().rpartition("\n")[2] or f"exit code {process.returncode}"
            raise ArchgenError(f"`nvcc {option}` failed: {said}", place=nvcc, hint=_HINT)
    return answers


def _end(process: "Popen[bytes]") -> None:
    """With its children, as nvcc may be a wrapper script. A hung file system may never let it go."""
    import psutil

    with suppress(psutil.Error):
        for child in psutil.Process(process.pid).children(recursive=True) if process.poll() is None else ():
            child.kill()
    process.kill()
    with suppress(TimeoutExpired):
        process.communicate(timeout=1)
