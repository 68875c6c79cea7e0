"""A plan as plain data, for `--json` and for templates. Keys may be added, never changed."""

from typing import Any

from archgen._model.code import Load
from archgen._model.fleet import Gpu
from archgen._model.plan import BuildPlan

Data = dict[str, Any]
VERSION = {"version": 1}


def plan_data(plan: BuildPlan, outside: list[tuple[Gpu, Load]]) -> Data:
    return VERSION | {
        "cuda": str(plan.toolkit.release),
        "targets": plan.targets,
        "nvcc_flags": plan.nvcc_flags,
        "gpus": [
            _load_data(gpu, load) | {"count": gpu.count, "driver": str(gpu.driver) if gpu.driver else None}
            for gpu, load in plan.loads
        ],
        "outside": [_load_data(gpu, load) for gpu, load in outside],
        "warnings": list(plan.warnings),
    }


def _load_data(gpu: Gpu, load: Load) -> Data:
    return {
        "name": gpu.name,
        "capability": str(gpu.capability),
        "outcome": str(load.outcome),
        "image": str(load.image.target) if load.image else None,
        "reason": load.reason,
    }
