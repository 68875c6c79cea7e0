"""`archgen plan`, for people."""

from archgen._base.phrases import listed
from archgen._catalog.drivers import cubin_floor, driver_is_known, paired_floor
from archgen._model.code import NATIVE, Kind, Load, Outcome
from archgen._model.fleet import Gpu
from archgen._model.plan import BuildPlan
from archgen._render.table import table


def plan_text(plan: BuildPlan, outside: list[tuple[Gpu, Load]], width: int) -> str:
    toolkit, policy = plan.toolkit, plan.fleet.policy
    settings = ", ".join(f"{key} {value}" for key, value in policy._asdict().items() if value)
    rows = (
        (
            gpu,
            f"{gpu.count:,}",
            gpu.driver or "-",
            answer.image and answer.image.target,
            answer.outcome,
            answer.reason,
        )
        for gpu, answer in plan.loads
    )
    parts = [
        f"Fleet:    {plan.fleet.source}\n"
        f"Toolkit:  CUDA {toolkit.release}{f' ({toolkit.nvcc})' if toolkit.nvcc else ''}\n"
        f"Policy:   {settings}\n"
        f"Targets:  {' '.join(plan.targets)}",
        table(("GPU", "count", "driver", "loads", "outcome", "why"), rows, width, right=("count",)),
    ]
    if unchecked := [gpu.name for gpu in plan.fleet.gpus if not driver_is_known(gpu)]:
        floor = cubin_floor(toolkit.release)
        parts.append(f"No driver is known for {listed(unchecked)}. The cubins need {floor} or later.")
    parts.append(table(("Outside the fleet", "capabilities"), _outside_rows(outside), width))
    if any(gencode.code.kind is Kind.PTX for gencode in plan.gencodes):
        parts.append(f"JIT needs {paired_floor(toolkit.release)} or later.")
    return "\n\n".join(parts)


def _outside_rows(outside: list[tuple[Gpu, Load]]) -> list[tuple[str, str]]:
    groups: dict[str, list[str]] = {}
    for gpu, answer in sorted(outside, key=lambda pair: list(Outcome).index(pair[1].outcome)):
        if answer.image:
            label = f"{'native' if answer.outcome in NATIVE else 'JIT'}, from {answer.image.target}"
            groups.setdefault(label, []).append(f"{gpu.capability} ({gpu.name})")
        else:
            groups.setdefault("nothing loads", []).append(str(gpu.capability))
    return [(label, ", ".join(gpus)) for label, gpus in groups.items()]
