"""What every verb comes to. The command line turns it into an exit code."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple


class Answer(str, Enum):
    YES = "yes"
    NO = "no"
    UNKNOWN = "unknown"

    def __str__(self) -> str:
        return self.value


class CommandFailure(NamedTuple):
    """In place of an answer: the command that the user asked archgen to run did not succeed."""

    exit_code: int  # negative for a signal


def combined(answers: Iterable[Answer]) -> Answer:
    """A definite no outranks a doubt."""
    given = set(answers)
    if Answer.NO in given:
        return Answer.NO
    return Answer.UNKNOWN if Answer.UNKNOWN in given else Answer.YES
