"""From the targets that a build asks for to the ones that the fleet needs."""

from collections.abc import Collection
from typing import NamedTuple

from archgen._model.code import Gencode, Image, Kind, Target
from archgen._model.fleet import Fleet, Gpu
from archgen._model.plan import Toolkit
from archgen._model.versions import Capability
from archgen._plan import planner
from archgen._rule import fits, load

BELOW_FLOOR = "the project's lowest target is above this GPU, so the source may need newer hardware"
ONLY_SUFFIXED = "the project asks only for `a` or `f` targets, whose features other GPUs lack"


class Request(NamedTuple):
    """What one call, or one CMake target, asks to be compiled for."""

    targets: frozenset[Target] = frozenset()
    open_ended: str = ""  # `native`, `all` or `all-major`
    lto: bool = False  # -dlto, which may come without any target

    @property
    def names(self) -> tuple[str, ...]:
        return (*filter(None, [self.open_ended]), *map(str, sorted(self.targets)))

    @property
    def means_any_gpu(self) -> bool:
        return bool(self.open_ended) or not self.targets

    @property
    def floor(self) -> Capability | None:
        """The lowest plain target: the source is known to compile from there upwards."""
        # `-arch=sm_90a` brings compute_90 along with compute_90a, and says nothing of other GPUs by it.
        implied = {each._replace(suffix="") for each in self.targets if each.suffix and each.kind is Kind.PTX}
        return min((each.capability for each in self.targets - implied if not each.suffix), default=None)


def steer(request: Request, fleet: Fleet, toolkit: Toolkit, widen: bool) -> tuple[Gencode, ...]:
    """What to compile in place of the request. Nothing means: no fleet GPU matches, so leave it alone."""
    buildable = {each for each in request.targets if _cubin(each) in toolkit.cubins}
    given: set[Gencode] = set()
    planned, left_out = list[Gpu](), list[Gpu]()
    for gpu in fleet.gpus:
        own = _loaded(set(map(_cubin, buildable)), gpu)
        if own and own.suffix:
            given.add(Gencode.of(own))
        else:
            (left_out if why_left_out(request, gpu, widen) else planned).append(gpu)
    if planned:
        floor = None if widen or request.means_any_gpu else request.floor
        given.update(_plan(fleet._replace(gpus=tuple(planned)), toolkit, floor))
    if not given:
        return ()
    # No GPU ends up worse off than the project would have left it.
    given.update(Gencode.of(own) for gpu in left_out if (own := _loaded(buildable, gpu)))
    # nvcc rejects sm_100 beside sm_100f, and the second serves every GPU that the first does.
    codes = {each.code for each in given if each.code.kind is Kind.CUBIN}
    clashing = {code._replace(suffix="") for code in codes if code.suffix == "f"}
    return _in_the_form_asked({each for each in given if each.code not in clashing}, request)


def link_request(flags: Request, units: Collection[frozenset[Target]], *, compiles: bool) -> Request:
    """A device link must make what its objects were compiled for. `units` has each one's targets."""
    held = [{_cubin(each) if each.kind is Kind.LTO else each for each in unit} for unit in units]
    anywhere = set[Target]().union(*held)
    if not held:
        return flags
    if flags.means_any_gpu:  # which still goes for the sources that the call compiles itself
        return Request(flags.targets | anywhere, "all" if compiles else "")
    # At a target that only some objects have, symbols would be missing.
    everywhere = set() if compiles else anywhere.intersection(*held)
    return Request(flags.targets | everywhere | {each for each in anywhere if each.suffix})


def why_left_out(request: Request, gpu: Gpu, widen: bool) -> str:
    """Why a GPU may not be given a target that the build did not ask for; nothing if it may."""
    if request.means_any_gpu:
        return ""
    if request.floor is None:
        return ONLY_SUFFIXED
    return "" if widen or fits(Target(Kind.PTX, request.floor), gpu) else BELOW_FLOOR


def _cubin(target: Target) -> Target:
    return target._replace(kind=Kind.CUBIN)


def _loaded(targets: Collection[Target], gpu: Gpu) -> Target | None:
    image = load([Image(target) for target in targets], gpu).image
    return image.target if image else None


def _plan(fleet: Fleet, toolkit: Toolkit, floor: Capability | None) -> tuple[Gencode, ...]:
    """A baseline below the floor would show the source a __CUDA_ARCH__ that it was not written for."""
    if floor and fleet.policy.baseline and fleet.policy.baseline < floor:
        usable = Target(Kind.CUBIN, floor) in toolkit.cubins and all(
            floor <= gpu.capability for gpu in fleet.gpus
        )
        fleet = fleet._replace(policy=fleet.policy._replace(baseline=floor if usable else None))
    return planner.plan(fleet, toolkit).gencodes


def _in_the_form_asked(given: set[Gencode], request: Request) -> tuple[Gencode, ...]:
    """A call that leaves the machine code to link-time optimisation gets LTO-IR in place of each cubin."""
    kinds = {target.kind for target in request.targets}
    if request.lto or Kind.LTO in kinds:
        cubins = {each for each in given if each.code.kind is Kind.CUBIN}
        given = given if Kind.CUBIN in kinds else given - cubins
        given |= {Gencode(virtual._replace(kind=Kind.LTO), virtual) for _, virtual in cubins}
    return tuple(sorted(given))
