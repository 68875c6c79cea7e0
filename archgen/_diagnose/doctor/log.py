"""Explain a pasted log: its known errors, and what the rule makes of the GPU and build that it names."""

import re
import string
from collections.abc import Iterator, Sequence

from archgen._base.phrases import counted, shortened
from archgen._catalog.cuda_errors import CudaError, cuda_errors
from archgen._diagnose.doctor import log_causes
from archgen._diagnose.doctor.log_facts import LogFacts, facts_in
from archgen._model.evidence import Diagnosis, DoctorFinding
from archgen._model.fleet import Gpu
from archgen._model.versions import Driver

# An error given by its number, as in `Error 803:`, `CUDA error 209` or `cudaGetDeviceCount returned 35`.
_ERROR_CODE = re.compile(
    r"\berror:? (80[234])\b|\bcu(?:da|init|module)[^\n]{0,60}?(?:error|code|returned|status)"
    r"(?: code)?[ :=(]{1,3}(\d{2,3})\b(?![.:]\d)"
)
# Unlike str.lower(), this never changes the length of a text, so positions in it stay valid.
_ASCII_LOWERCASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_MOST_CHARACTERS_BEFORE = 80
_MOST_CHARACTERS_AFTER = 200
_NO_KNOWN_ERROR = (
    "the log holds no error that archgen knows;"
    " run `archgen audit` in that environment, or `archgen doctor -- COMMAND`"
)


def diagnose_log(text: str, gpus: Sequence[Gpu] = (), driver: Driver | None = None) -> Diagnosis:
    """Explain the errors in a log. The GPUs and driver given here override those that the text names."""
    facts = _with_overrides(facts_in(text), gpus, driver)
    lines_by_error = dict(_errors_in(text))
    # PyTorch first warns of an unsupported GPU and later fails with "no kernel image", for the same cause.
    if any(error.kind == "no-image" for error in lines_by_error):
        lines_by_error = {
            error: line for error, line in lines_by_error.items() if error.kind != "torch-unsupported"
        }
    if lines_by_error:
        findings = [_finding(error, line, facts) for error, line in lines_by_error.items()]
    else:
        findings = log_causes.findings_without_error(facts)
    return Diagnosis(
        findings=tuple(findings),
        checked=(f"a log of {counted(len(text.splitlines()), 'line')}",),
        could_not_tell=() if findings else (_NO_KNOWN_ERROR,),
        command_failure=None,
    )


def _with_overrides(facts: LogFacts, gpus: Sequence[Gpu], driver: Driver | None) -> LogFacts:
    driver = driver or facts.driver
    gpus = gpus or facts.gpus
    gpus = tuple(gpu._replace(driver=gpu.driver or driver) for gpu in gpus)
    if not driver and len(gpus) == 1:
        driver = gpus[0].driver
    return facts._replace(gpus=gpus, driver=driver)


def _errors_in(text: str) -> Iterator[tuple[CudaError, str]]:
    """Yield each known error in the text, with the line that first shows it."""
    lowercase_text = text.translate(_ASCII_LOWERCASE)
    matches_by_code: dict[int, re.Match[str]] = {}
    for match in _ERROR_CODE.finditer(lowercase_text):
        matches_by_code.setdefault(int(match[1] or match[2]), match)
    for error in cuda_errors():
        code_matches = [matches_by_code[code] for code in error.codes if code in matches_by_code]
        if message_match := re.search(error.pattern, lowercase_text):
            yield error, _line_around(text, message_match)
        elif code_matches:
            yield error, _line_around(text, code_matches[0])


def _line_around(text: str, match: re.Match[str]) -> str:
    """The line that holds the match, or the part of a long line that starts with the match."""
    line_start = text.rfind("\n", 0, match.start()) + 1
    start = line_start if match.start() - line_start < _MOST_CHARACTERS_BEFORE else match.start()
    line_end = text[match.end() : match.end() + _MOST_CHARACTERS_AFTER].partition("\n")[0]
    line = text[start : match.end()] + line_end
    return " ".join(line.split())


def _finding(error: CudaError, line: str, facts: LogFacts) -> DoctorFinding:
    general_finding = DoctorFinding(
        kind=error.kind,
        title=error.cause,
        evidence=(f"the log says: {shortened(line, 160)}",),
        remedy=error.remedy,
    )
    return log_causes.refine(general_finding, facts)
