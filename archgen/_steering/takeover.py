"""The architectures for each target of a CMake project that is not ours."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from archgen._base.errors import ArchgenError
from archgen._base.phrases import listed
from archgen._catalog.target_lists import ARCHITECTURE_OPTIONS, OPEN_ENDED, cmake_targets, nvcc_gencodes
from archgen._model.code import Gencode, Image, Target
from archgen._model.fleet import Fleet, accepts
from archgen._model.plan import BuildPlan
from archgen._plan.dialects import DIALECTS
from archgen._rule import load
from archgen._steering.command_line import read_command_line
from archgen._steering.targets import BELOW_FLOOR, Request, steer, why_left_out


class Takeover(NamedTuple):
    lists: tuple[str, ...]  # CUDA_ARCHITECTURES for each target
    warnings: tuple[str, ...]


def take_over(targets: Sequence[str], plan: BuildPlan, widen: bool) -> Takeover:
    """Each target is one text: its name, its CUDA_ARCHITECTURES, and its architecture flags."""
    fleet, warnings = plan.fleet, list[str]()
    if fleet.policy.baseline:
        warnings.append("CMake cannot compile from a baseline, so each cubin comes from its own architecture")
        fleet = fleet._replace(policy=fleet.policy._replace(baseline=None))
    requests = dict(map(_request, targets))
    answers = {name: steer(request, fleet, plan.toolkit, widen) for name, request in requests.items()}
    choosy = {name: request for name, request in requests.items() if not request.means_any_gpu}
    if not any(map(answers.get, choosy)) and any(request.floor for request in choosy.values()):
        # Left alone, the whole build would be of no use to this fleet.
        warnings.append("the project asks for no GPU of the fleet, so its lists were widened to it")
        widen = True
        answers = {name: steer(request, fleet, plan.toolkit, widen) for name, request in requests.items()}

    lists, gaps = [], dict[str, list[str]]()
    for name, given in answers.items():
        given = given or tuple(map(Gencode.of, sorted(requests[name].targets)))
        lists.append(DIALECTS["cmake"].spell(given))
        for gap in _gaps(requests[name], given, fleet, widen):
            gaps.setdefault(gap, []).append(name)
    warnings += (f"{listed(names)} will not serve {gap}" for gap, names in gaps.items())
    return Takeover(tuple(lists), tuple(warnings))


def _request(text: str) -> tuple[str, Request]:
    name, *words = text.split()
    targets, open_ended, flags = set[Target](), "", list[tuple[str, str]]()
    for option in read_command_line(words, {}, "").options:
        if option.value in OPEN_ENDED:
            open_ended = option.value
        elif option.name in ARCHITECTURE_OPTIONS:
            flags.append((option.name, option.value.replace("\\", "")))
        elif entry := cmake_targets(option.value):
            targets.update(entry)
        else:
            hint = "build it with `archgen build -- cmake ...`, which sees the flags that CMake ends up with"
            raise ArchgenError(f"'{option.words[0]}' is not an architecture", place=name, hint=hint)
    targets.update(gencode.code for gencode in nvcc_gencodes(flags))
    return name, Request(frozenset(targets), open_ended)


def _gaps(request: Request, given: Sequence[Gencode], fleet: Fleet, widen: bool) -> Iterator[str]:
    images = [Image(gencode.code) for gencode in given]
    unserved = [gpu for gpu in fleet.gpus if not accepts(fleet.policy, load(images, gpu).outcome)]
    if unserved:
        cause = why_left_out(request, unserved[0], widen)
        yield f"{listed(unserved)}: {cause}" + (
            "; -DARCHGEN_WIDEN=ON adds it" if cause == BELOW_FLOOR else ""
        )
