"""The one place that turns how a verb ended into an exit code."""

from enum import IntEnum

from archgen._base.errors import ArchgenError, CannotTellError, RefusedError
from archgen._model.answer import Answer, CommandFailure

_SIGINT = 2

# An error here is one that has been reported already.
Ending = Answer | CommandFailure | ArchgenError | OSError | KeyboardInterrupt


class Exit(IntEnum):
    YES = 0
    NO = 1
    BAD_INPUT = 2  # or an output that cannot be written
    CANNOT_TELL = 3
    COMMAND_FAILED = 4
    INTERRUPTED = 130


def exit_code(ending: Ending) -> Exit:
    if ending is Answer.YES:
        return Exit.YES
    if ending is Answer.NO or isinstance(ending, RefusedError):
        return Exit.NO
    if ending is Answer.UNKNOWN or isinstance(ending, CannotTellError):
        return Exit.CANNOT_TELL
    if isinstance(ending, CommandFailure):
        return Exit.INTERRUPTED if ending.exit_code == -_SIGINT else Exit.COMMAND_FAILED
    return Exit.INTERRUPTED if isinstance(ending, KeyboardInterrupt) else Exit.BAD_INPUT
