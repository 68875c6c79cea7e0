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

TIMEOUT = 30  # seconds; nvcc answers in a few hundredths of one
_PROGRAM = "nvcc.exe" if os.name == "nt" else "nvcc"
_HINT = "give a working compiler with --nvcc PATH, or plan without one by --cuda X.Y"
_VERSION_AND_HELP = (["--version"], ["--help"])


def choose_toolkit(nvcc: str | None, cuda: str | None) -> Toolkit | None:
    """The compiler or release that was named, else the nvcc that is installed, else None."""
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
    """Start nvcc in the background, and yield a function that returns what `choose_toolkit` would.

    Errors wait until that function is called, so any that the block raises before then come first.
    """
    program = None
    if cuda is None:
        program = find_nvcc() if nvcc is None else nvcc
    processes = {}
    if program:
        with suppress(ArchgenError):  # `choose_toolkit` will raise it again
            processes = _start(program, *_VERSION_AND_HELP)

    def toolkit() -> Toolkit | None:
        if program and processes:
            return _parse_toolkit(program, *_outputs(program, processes))
        return choose_toolkit(nvcc, cuda)

    try:
        yield toolkit
    finally:
        for process in processes.values():
            if process.returncode is None:
                _kill(process)


def find_nvcc() -> str | None:
    """Look for nvcc where the environment says, then on PATH, in /usr/local/cuda, and from PyPI or conda."""
    if named := _named_by_cudacxx():
        return named
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    folders = [os.path.join(home, "bin") for home in homes if home]
    for folder in (*folders, *os.get_exec_path(), "/usr/local/cuda/bin"):
        candidate = os.path.join(folder, _PROGRAM)
        if os.path.isfile(candidate) and os.access(candidate, os.X_OK):
            return candidate
    from cuda.pathfinder import find_nvidia_binary_utility

    installed: str | None = find_nvidia_binary_utility("nvcc")
    return installed


def ask_nvcc(nvcc: str) -> Toolkit:
    """Run this compiler to learn its release and its targets."""
    processes = _start(nvcc, *_VERSION_AND_HELP)
    return _parse_toolkit(nvcc, *_outputs(nvcc, processes))


def _parse_toolkit(nvcc: str, banner: str, manual: str) -> Toolkit:
    version = re.search(r"release (\d+\.\d+)", banner)
    # `--list-gpu-code` would be simpler, but it leaves out the `a` and `f` targets.
    gpu_code_help = manual.partition("\n--gpu-code")[2].partition("\n--")[0]
    allowed = gpu_code_help.partition("Allowed values")[2]
    numbers = re.findall(r"'sm_(\d+[af]?)'", allowed)
    if not version or not numbers:
        raise ArchgenError("it does not answer as nvcc does", place=nvcc, hint=_HINT)
    cubins = frozenset(numbered_target(Kind.CUBIN, number) for number in numbers)
    return Toolkit(release=parse_release(version[1]), cubins=cubins, nvcc=nvcc)


def library_folders(nvcc: str) -> list[str]:
    """Where the toolkit's libraries are. nvcc may be a wrapper script, so its own path does not tell."""
    (steps,) = _outputs(nvcc, _start(nvcc, ["--dryrun", "-c", "probe.cu"]))
    settings = dict(re.findall(r"(?m)^#\$ (\w+)=(.*)$", steps))
    folders = re.findall(r'"(?:-L|/LIBPATH:)([^"]+)"', settings.get("LIBRARIES", ""))
    if "TOP" in settings:
        folders.append(os.path.join(settings["TOP"], "lib"))  # PyPI's nvcc names a lib64 that it lacks
    return [os.path.normpath(folder) for folder in folders if os.path.isdir(folder)]


def _named_by_cudacxx() -> str:
    """The nvcc that $CUDACXX names, or "". CMake lets that variable carry options, or name clang."""
    named = os.environ.get("CUDACXX", "").split(" -")[0]
    return "" if "clang" in os.path.basename(named) else named


def _start(nvcc: str, *argument_lists: list[str]) -> "dict[str, Popen[bytes]]":
    """Start nvcc once for each list of arguments. The key of each process is its first argument."""
    try:
        return {
            arguments[0]: Popen([nvcc, *arguments], stdin=DEVNULL, stdout=PIPE, stderr=STDOUT)
            for arguments in argument_lists
        }
    except OSError as error:
        hint = "$CUDACXX names it; correct or unset that" if nvcc == _named_by_cudacxx() else _HINT
        raise ArchgenError(f"cannot run it: {error.strerror}", place=nvcc, hint=hint) from None


def _outputs(nvcc: str, processes: "dict[str, Popen[bytes]]") -> list[str]:
    """Wait for the processes, and return what each printed. A failure or a timeout is an error."""
    outputs = []
    try:
        for process in processes.values():
            output, _ = process.communicate(timeout=TIMEOUT)
            outputs.append(output.decode(errors="replace"))
    except TimeoutExpired:
        for process in processes.values():
            _kill(process)
        raise ArchgenError(f"it did not answer in {TIMEOUT} s", place=nvcc, hint=_HINT) from None
    for (option, process), text in zip(processes.items(), outputs, strict=True):
        if process.returncode:
            last_line = text.strip().rpartition("\n")[2]
            reason = last_line or f"exit code {process.returncode}"
            raise ArchgenError(f"`nvcc {option}` failed: {reason}", place=nvcc, hint=_HINT)
    return outputs


def _kill(process: "Popen[bytes]") -> None:
    """Kill the process and its children, as nvcc may be a wrapper script."""
    import psutil

    if process.poll() is None:
        with suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
    process.kill()
    with suppress(TimeoutExpired):  # a process that waits on a hung file system may never end
        process.communicate(timeout=1)
