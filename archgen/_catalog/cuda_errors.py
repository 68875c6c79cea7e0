"""The errors that CUDA and its users print, and what each means. One table serves logs and a live driver."""

from functools import cache
from typing import NamedTuple

from archgen._catalog.tables import rows


class CudaError(NamedTuple):
    kind: str
    codes: tuple[int, ...]
    pattern: str  # a regular expression for lower-cased text
    cause: str
    remedy: str


@cache
def cuda_errors() -> tuple[CudaError, ...]:
    return tuple(
        CudaError(
            kind=kind,
            codes=() if codes == "-" else tuple(map(int, codes.split())),
            pattern=pattern.replace(" ", r"\s+"),
            cause=cause,
            remedy=remedy,
        )
        for kind, codes, pattern, cause, remedy in rows("cuda_errors")
    )


def error_with_code(code: int) -> CudaError | None:
    return next((error for error in cuda_errors() if code in error.codes), None)
