"""nvcc's three sources of options: its arguments, two variables, and options files."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from archgen._base.errors import ArchgenError
from archgen._catalog.tables import rows

_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
_WORD = re.compile(r'(?:\\.|"(?:\\.|[^"\\])*"|\S)+', re.DOTALL)
_MOST_NESTED_FILES = 15


class Option(NamedTuple):
    """An option under its short name if it takes a value, or an input file under no name."""

    name: str
    value: str
    words: tuple[str, ...]  # as written, so that what is kept is handed on unchanged
    files: tuple[tuple["Option", ...], ...] = ()  # what each of its options files holds


class CommandLine(NamedTuple):
    before: tuple[Option, ...]
    arguments: tuple[Option, ...]
    after: tuple[Option, ...]

    @property
    def options(self) -> list[Option]:
        """In the order in which nvcc meets them."""
        return list(_flattened((*self.before, *self.arguments, *self.after)))

    def without(self, names: Collection[str], save: Callable[[str], str]) -> tuple[list[str], dict[str, str]]:
        """The arguments and variables with these options gone. `save` makes an options file of a text."""
        variables = {
            variable: " ".join(_kept(options, names, save))
            for variable, options in zip(_VARIABLES, (self.before, self.after), strict=True)
            if options
        }
        return list(_kept(self.arguments, names, save)), variables


def read_command_line(arguments: Sequence[str], environment: Mapping[str, str], folder: str) -> CommandLine:
    """`folder` is the one that nvcc runs in."""
    before, after = (_WORD.findall(environment.get(variable, "")) for variable in _VARIABLES)
    return CommandLine(*(_options(words, str, folder, 0) for words in (before, arguments, after)))


@cache
def options_with_values() -> dict[str, str]:
    """The short name for each name."""
    return {name: short for long, short in rows("nvcc_options") for name in (long, short)}


def _options(
    written: Sequence[str], unquote: Callable[[str], str], folder: str, depth: int
) -> tuple[Option, ...]:
    found = []
    words = iter(written)
    for word in words:
        text = unquote(word)
        name, equals, value = text.partition("=")
        if not text.startswith("-") or text == "-":
            option = Option("", text, (word,))
        elif name not in options_with_values() and not re.fullmatch(r"-X[a-z]+", name):
            option = Option(text, "", (word,))
        elif equals:
            option = Option(options_with_values().get(name, name), value, (word,))
        elif (following := next(words, None)) is not None:
            option = Option(options_with_values().get(name, name), unquote(following), (word, following))
        else:
            raise ArchgenError(f"{name} has no value")
        if option.name == "-optf":
            paths = option.value.replace('"', "").split(",")
            option = option._replace(files=tuple(_options_file(path, folder, depth + 1) for path in paths))
        found.append(option)
    return tuple(found)


def _options_file(name: str, folder: str, depth: int) -> tuple[Option, ...]:
    path = os.path.join(folder, name)
    if depth > _MOST_NESTED_FILES:
        raise ArchgenError(f"the options file {name} includes itself")
    try:
        if not os.path.isfile(path):  # reading a pipe would take its text away from nvcc
            raise ArchgenError(f"the options file {name} is not a regular file")
        with open(path, "rb") as file:
            text = os.fsdecode(file.read())
    except OSError as error:
        raise ArchgenError(f"the options file {name} cannot be read: {error.strerror}") from None
    return _options(_WORD.findall(text), _unquoted, folder, depth)


def _unquoted(word: str) -> str:
    """In an options file, double quotes group and a backslash escapes. Single quotes mean nothing."""
    return re.sub(r'\\(.)|"', lambda match: match[1] or "", word, flags=re.DOTALL)


def _flattened(options: Iterable[Option]) -> Iterator[Option]:
    for option in options:
        if not option.files:
            yield option
        for file in option.files:
            yield from _flattened(file)


def _kept(options: Iterable[Option], names: Collection[str], save: Callable[[str], str]) -> Iterator[str]:
    for option in options:
        if not any(each.name in names for each in _flattened([option])):
            yield from option.words
        else:
            for file in option.files:
                if text := "\n".join(_kept(file, names, save)):
                    yield f"--options-file={save(text)}"
