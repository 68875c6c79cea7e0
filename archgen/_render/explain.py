"""`--explain`: everything that was excused or not read, and why."""

from collections.abc import Mapping, Sequence

from archgen._base.phrases import counted, listed, one_line
from archgen._model.findings import Excused, NotRead
from archgen._model.fleet import Gpu
from archgen._render.blocks import gpu_labels


def explanation(excused_by_gpu: Mapping[Gpu, Sequence[Excused]], not_read: Sequence[NotRead]) -> str:
    labels = gpu_labels(excused_by_gpu)
    gpus_by_excused: dict[Excused, list[str]] = {}
    for gpu, all_excused in excused_by_gpu.items():
        for excused in all_excused:
            gpus_by_excused.setdefault(excused, []).append(labels[gpu])

    lines = ["Excused:" if gpus_by_excused else "Nothing was excused."]
    for excused in sorted(gpus_by_excused, key=lambda excused: excused.location):
        what = counted(len(excused.units), "unit") if excused.units else "the file"
        gpus = listed(gpus_by_excused[excused], len(labels))
        lines.append(f"  {excused.location}: {what} on {gpus} [{excused.excuse.kind}]")
        if names := listed((unit.name for unit in excused.units if unit.name), 4):
            lines.append(f"    units:    {names}")
        lines.append(f"    evidence: {excused.excuse.evidence}")
    lines += ["", "Not read:" if not_read else "Everything was read."]
    lines += (f"  {path}: {why}" for path, why in not_read)
    return "\n".join(map(one_line, lines))
