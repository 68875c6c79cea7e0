"""`check --targets`: would a build with this published list serve the fleet?"""

from collections.abc import Sequence

from archgen._check import concluded
from archgen._check.accepted import Accepted
from archgen._check.judge import Judgement, Question, Verdict
from archgen._check.remedies import REPAIR, Case, remedy
from archgen._model.code import NATIVE, Image, Target
from archgen._model.findings import Finding
from archgen._model.fleet import Fleet, Gpu, distinct
from archgen._model.location import Location
from archgen._model.report import Check
from archgen._model.versions import Release
from archgen._rule import load

_LIST = Location.of("the list")
_NO_TOOLKIT = "a list does not say which toolkit built it, so driver floors were not checked; give --cuda X.Y"


def check_targets(targets: Sequence[Target], cuda: Release | None, fleet: Fleet, accepted: Accepted) -> Check:
    fleet = fleet._replace(gpus=distinct(fleet.gpus))
    images = tuple(Image(target, cuda) for target in targets)

    def verdict(gpu: Gpu) -> Verdict:
        answer = load(images, gpu)
        if answer.outcome in NATIVE:
            return Verdict(frozenset({answer.outcome}))
        cure = remedy(Case(images, gpu, fleet.policy, answer, cuda, editable=True))
        finding = Finding(answer.cause, answer.outcome, _LIST, gpu, answer.reason, cure)
        return Verdict(
            findings=(finding._replace(targets=tuple(map(str, targets)), repairable=REPAIR in cure),)
        )

    file = Judgement(_LIST, {gpu: verdict(gpu) for gpu in fleet.gpus})
    has_drivers = any(gpu.driver for gpu in fleet.gpus)
    return concluded(Question(fleet), [file], accepted, warnings=[_NO_TOOLKIT] * (has_drivers and not cuda))
