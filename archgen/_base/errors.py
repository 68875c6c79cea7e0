"""The errors that archgen raises. Each says where it arose, what is wrong and what to do next."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from archgen._base.phrases import one_line


class ArchgenError(Exception):
    """An error that the user can put right. This class itself, unlike its subclasses, means bad input."""

    def __init__(self, fact: str, *, place: str = "", hint: str = "") -> None:
        super().__init__(fact)
        self.fact = fact
        self.place = place
        self.hint = hint

    def __str__(self) -> str:
        headline = f"{one_line(self.place)}: {self.fact}" if self.place else self.fact
        return f"{headline}\nhint: {self.hint}" if self.hint else headline


class RefusedError(ArchgenError):
    """The input is valid, but what it asks for cannot be done."""


class CannotTellError(ArchgenError):
    """The evidence is missing or damaged, so there is no answer. This never counts as a pass."""


@contextmanager
def at(place: str) -> Iterator[None]:
    """Give a place to errors raised by code that does not know where its text came from."""
    try:
        yield
    except ArchgenError as error:
        error.place = error.place or place
        raise


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The start of a hint that names the closest known word, or "" if no word is close."""
    import difflib

    close = difflib.get_close_matches(word, list(known), n=1)
    return f"did you mean '{close[0]}'? " if close else ""
