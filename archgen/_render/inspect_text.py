"""`archgen inspect`, for people."""

from archgen._base.phrases import counted, listed, one_line, size_text
from archgen._model.code import NATIVE, Outcome
from archgen._model.results import InspectedFile, Inspection
from archgen._render.kernels_text import kernels_text
from archgen._render.table import table

_VERDICTS = {
    "native": NATIVE,
    "native, but for excused code": (Outcome.PARTIAL,),
    "JIT": (Outcome.JIT,),
    "unknown": (Outcome.UNKNOWN,),
    "fails": (Outcome.FAILS,),
}


def inspect_text(inspection: Inspection, width: int) -> str:
    rows = []
    for verdict, outcomes in _VERDICTS.items():
        if gpus := [gpu for gpu, outcome in inspection.gpus if outcome in outcomes]:
            rows.append((verdict, ", ".join(f"{gpu.capability} ({gpu.name})" for gpu in gpus)))
    files = [_file_text(file, width) for file in inspection.files]
    return "\n\n".join([*files, table(("With a new driver", "GPUs"), rows, width)])


def _file_text(file: InspectedFile, width: int) -> str:
    facts = [counted(file.units, "unit")]
    if file.toolkits:
        facts.append(f"built with CUDA {listed(file.toolkits)}")
    if file.cubin_driver:
        facts.append(f"cubins need driver {file.cubin_driver}")
    if file.ptx_driver:
        facts.append(f"PTX needs driver {file.ptx_driver}")
    rows = [(target, f"{size.images:,}", size_text(size.bytes)) for target, size in file.targets.items()]
    targets = table(("target", "images", "size"), rows, width, right=("images", "size"))
    text = f"{one_line(file.path)}\n{'; '.join(facts)}\n{targets}"
    return text if file.kernels is None else f"{text}\n\n{kernels_text(file.kernels, width)}"
