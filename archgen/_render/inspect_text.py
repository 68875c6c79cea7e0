"""`archgen inspect`, for people."""

from archgen._base.phrases import counted, listed, one_line, size_text
from archgen._model.code import NATIVE, Outcome
from archgen._model.report import InspectedFile, Inspection
from archgen._render.kernels_text import kernels_text
from archgen._render.table import table

_VERDICTS = {
    "native": NATIVE,
    "JIT": (Outcome.JIT,),
    "unknown": (Outcome.UNKNOWN,),
    "fails": (Outcome.FAILS,),
}


def inspect_text(inspection: Inspection, width: int) -> str:
    rows = (
        (verdict, ", ".join(f"{gpu.capability} ({gpu.name})" for gpu in gpus))
        for verdict, outcomes in _VERDICTS.items()
        if (gpus := [gpu for gpu, outcome in inspection.gpus if outcome in outcomes])
    )
    files = [_file_text(file, width) for file in inspection.files]
    return "\n\n".join([*files, table(("With a new driver", "GPUs"), rows, width)])


def _file_text(file: InspectedFile, width: int) -> str:
    facts = [counted(file.units, "unit")]
    if file.toolkits:
        facts.append(f"built with CUDA {listed(file.toolkits)}")
    facts += (
        f"{what} driver {driver}"
        for what, driver in (("cubins need", file.cubin_driver), ("PTX needs", file.ptx_driver))
        if driver
    )
    rows = ((target, f"{size.images:,}", size_text(size.bytes)) for target, size in file.targets.items())
    targets = table(("target", "images", "size"), rows, width, ("images", "size"))
    kernels = "" if file.kernels is None else f"\n\n{kernels_text(file.kernels, width)}"
    return f"{one_line(file.path)}\n{'; '.join(facts)}\n{targets}{kernels}"
