"""The variables that lead a build to the shadow toolkit."""

import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress

from archgen._base.errors import RefusedError
from archgen._fleet.sources import VARIABLE as FLEET_VARIABLE
from archgen._model.plan import BuildPlan
from archgen._plan.dialects import spell
from archgen._steering.settings import FILE_NAME, RUN_VARIABLE, STEERED_VARIABLE

CCACHE_LOG = "ccache.log"
_TOOLKIT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDAPATH")
_COMPILER_VARIABLES = ("CUDACXX", "NVCC", "PYTORCH_NVCC")


def build_environment(
    inherited: Mapping[str, str], plan: BuildPlan, shadow_of: Callable[[str | None], str], journal: str
) -> dict[str, str]:
    """`shadow_of` gives the shadow toolkit of an nvcc, and of None that of the nvcc in use."""
    shadow = shadow_of(None)
    environment = {name: value for name, value in inherited.items() if name != STEERED_VARIABLE}
    environment |= dict.fromkeys(_TOOLKIT_VARIABLES, shadow)
    environment["PATH"] = _joined(os.path.join(shadow, "bin"), inherited.get("PATH", os.defpath))
    for name in _COMPILER_VARIABLES:
        if inherited.get(name):
            environment[name] = _with_stand_in(inherited[name], shadow_of)
        elif name != "PYTORCH_NVCC":  # CUDA_HOME reaches PyTorch, and this would cost it its use of ccache
            environment[name] = os.path.join(shadow, "bin", "nvcc")
    environment[RUN_VARIABLE] = journal

    # A cache sees the project's flags and not ours, so the fleet has to be part of its key.
    for name in ("CCACHE_EXTRAFILES", "SCCACHE_EXTRAFILES"):
        environment[name] = _joined(os.path.join(shadow, FILE_NAME), inherited.get(name))
    environment["SCCACHE_C_CUSTOM_CACHE_BUSTER"] = inherited.get("SCCACHE_C_CUSTOM_CACHE_BUSTER", "") + shadow
    environment.setdefault("CCACHE_STATSLOG", os.path.join(journal, CCACHE_LOG))

    # With no list, PyTorch asks the build host's GPU, and fails if there is none.
    if inherited.get("TORCH_CUDA_ARCH_LIST", "") in ("", "native"):
        with suppress(RefusedError):
            environment["TORCH_CUDA_ARCH_LIST"] = spell(plan, "torch").text
    if os.path.isfile(plan.fleet.source):  # for a project that asks archgen itself
        environment[FLEET_VARIABLE] = os.path.abspath(plan.fleet.source)
    return environment


def _with_stand_in(command: str, shadow_of: Callable[[str | None], str]) -> str:
    """The variable may hold a launcher and options too, as in `ccache nvcc -ccbin g++-12`."""
    program = command.split(" -")[0]
    words = (
        [program, *command[len(program) :].split(" ")[1:]] if os.path.isfile(program) else command.split(" ")
    )
    return " ".join(
        os.path.join(shadow_of(word if os.sep in word else None), "bin", "nvcc")
        if os.path.basename(word) == "nvcc" and (word == "nvcc" or shutil.which(word))
        else word
        for word in words
    )


def _joined(first: str, rest: str | None) -> str:
    return f"{first}{os.pathsep}{rest}" if rest else first
