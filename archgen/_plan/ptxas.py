"""Find every ptxas on this machine, and ask each what it compiles."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from glob import escape, glob
from typing import NamedTuple

from archgen._base.errors import ArchgenError
from archgen._base.files import cache_folder
from archgen._model.code import Image, Kind, numbered_target
from archgen._model.fleet import Gpu
from archgen._model.plan import Toolkit
from archgen._model.versions import parse_release
from archgen._plan.from_ptx import releases_that_compile

_ENDING = ".exe" if os.name == "nt" else ""
_SECONDS_TO_ANSWER = 30
_WHEELS = {11: "nvidia-cuda-nvcc-cu11", 12: "nvidia-cuda-nvcc-cu12"}


class Ptxas(NamedTuple):
    path: str
    toolkit: Toolkit
    banner: str  # with its build number, which tells its cubins from another's

    @property
    def nvlink(self) -> str | None:
        path = os.path.join(os.path.dirname(self.path), f"nvlink{_ENDING}")
        return path if os.path.isfile(path) else None


def find_ptxas(named: Sequence[str]) -> list[Ptxas]:
    """Those that were named, or else all that answer. The oldest comes first: it asks least of a driver."""
    if named:
        found = [_ask(path) for path in named]
    else:
        paths = dict.fromkeys(os.path.realpath(each) for each in _likely_paths() if os.access(each, os.X_OK))
        with ThreadPoolExecutor() as pool:
            found = list(filter(None, pool.map(_ask_quietly, paths)))
    return sorted(found, key=lambda each: (each.toolkit.release, each.nvlink is None, each.banner))


def how_to_get_one(ptx: Image, gpu: Gpu) -> str:
    """Why no ptxas at hand will do, and what would."""
    fitting = [release for release in releases_that_compile(ptx, gpu) if release.major >= min(_WHEELS)]
    made_by = f" from CUDA {ptx.cuda}" if ptx.cuda else ""
    if not fitting:
        return (
            f"no ptxas reads {ptx.target}{made_by} and makes a cubin that {gpu} loads on driver {gpu.driver}"
        )
    first = fitting[0]
    wheel = f"{_WHEELS.get(first.major, 'nvidia-cuda-nvcc')}>={first},<{first.major + 1}"
    # The wheels of CUDA 11 and 12 have the same files, so in one environment each would replace the other.
    folder = cache_folder("ptxas", str(first.major))
    command = shlex.join(
        [sys.executable, "-m", "pip", "install", wheel, "--no-deps", "-U", "--target", folder]
    )
    return f"{gpu} needs another ptxas for {ptx.target}{made_by}; run `{command}`"


def _likely_paths() -> Iterator[str]:
    homes = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")]
    homes += (sys.prefix, *sorted(glob("/usr/local/cuda*")), "/opt/cuda")
    folders = [os.path.join(home, "bin") for home in homes if home]
    folders += (os.path.dirname(os.environ.get("CUDACXX", "")), *os.get_exec_path())
    folders += (
        each
        for site in (*sys.path, *sorted(glob(os.path.join(escape(cache_folder("ptxas")), "*"))))
        if site
        for each in sorted(glob(os.path.join(escape(site), "nvidia", "*", "bin")))
    )
    return (os.path.join(folder, f"ptxas{_ENDING}") for folder in folders if folder)


def _ask_quietly(path: str) -> Ptxas | None:
    try:
        return _ask(path)
    except ArchgenError:
        return None


def _ask(path: str) -> Ptxas:
    hint = "name the ptxas program of a CUDA toolkit, or leave out --ptxas"
    full = os.path.abspath(shutil.which(path) or path)
    try:
        banner, manual = (
            subprocess.run(
                [full, each], stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS_TO_ANSWER
            ).stdout.decode(errors="replace")
            for each in ("--version", "--help")
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ArchgenError(
            f"cannot run it: {getattr(error, 'strerror', error)}", place=path, hint=hint
        ) from None
    version = re.search(r"release (\d+\.\d+)", banner)
    numbers = re.findall(r"'sm_(\d+[af]?)'", manual.partition("\n--gpu-name")[2].partition("\n--")[0])
    if not version or not numbers or "ptxas" not in banner.partition("\n")[0].lower():
        raise ArchgenError("it does not answer as ptxas does", place=path, hint=hint)
    cubins = frozenset(numbered_target(Kind.CUBIN, number) for number in numbers)
    return Ptxas(full, Toolkit(parse_release(version[1]), cubins), banner.partition("\n")[2])
