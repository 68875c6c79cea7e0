"""Explain a pasted log: its known errors, and what the rule makes of the GPU and build that it names."""

import re
from collections.abc import Iterator, Sequence

from archgen._base.phrases import counted, shortened
from archgen._catalog.cuda_errors import CudaError, cuda_errors
from archgen._diagnose.doctor import log_causes
from archgen._diagnose.doctor.log_facts import LogFacts, facts_in
from archgen._model.evidence import Diagnosis, Finding
from archgen._model.fleet import Gpu
from archgen._model.versions import Driver

# `Error 803:`, `CUDA error 209`, `cudaGetDeviceCount returned 35`
_CODE = re.compile(
    r"\berror:? (80[234])\b|\bcu(?:da|init|module)[^\n]{0,60}?(?:error|code|returned|status)"
    r"(?: code)?[ :=(]{1,3}(\d{2,3})\b(?![.:]\d)"
)
_NOT_KNOWN = (
    "the log holds no error that archgen knows;"
    " run `archgen audit` in that environment, or `archgen doctor -- COMMAND`"
)


def diagnose_log(text: str, gpus: Sequence[Gpu] = (), driver: Driver | None = None) -> Diagnosis:
    """The GPUs and driver that the user gives stand before those that the text names."""
    facts = facts_in(text)
    driver = driver or facts.driver
    gpus = tuple(gpu._replace(driver=gpu.driver or driver) for gpu in gpus or facts.gpus)
    facts = facts._replace(gpus=gpus, driver=driver or (gpus[0].driver if len(gpus) == 1 else None))
    found = dict(_errors_in(text))
    # PyTorch warns first and fails later, for the one cause.
    if any(error.kind == "no-image" for error in found):
        found = {error: line for error, line in found.items() if error.kind != "torch-unsupported"}
    findings = [_finding(error, line, facts) for error, line in found.items()]
    findings = findings or list(log_causes.unserved(facts))
    checked = f"a log of {counted(len(text.splitlines()), 'line')}"
    return Diagnosis(tuple(findings), (checked,), () if findings else (_NOT_KNOWN,), None)


def _errors_in(text: str) -> Iterator[tuple[CudaError, str]]:
    """Each with the line that first shows it."""
    lowered = text.translate({code: code + 32 for code in range(65, 91)})  # lower() could change the length
    coded: dict[int, re.Match[str]] = {}
    for each in _CODE.finditer(lowered):
        coded.setdefault(int(each[1] or each[2]), each)
    for error in cuda_errors():
        match = re.search(error.pattern, lowered) or next(filter(None, map(coded.get, error.codes)), None)
        if match:
            line_start = text.rfind("\n", 0, match.start()) + 1
            start = line_start if match.start() - line_start < 80 else match.start()
            rest = text[match.end() : match.end() + 200].partition("\n")[0]
            yield error, " ".join((text[start : match.end()] + rest).split())


def _finding(error: CudaError, line: str, facts: LogFacts) -> Finding:
    general = Finding(error.kind, error.cause, (f"the log says: {shortened(line, 160)}",), error.remedy)
    explain = log_causes.BY_KIND.get(error.kind)
    return explain(general, facts) if explain else general
