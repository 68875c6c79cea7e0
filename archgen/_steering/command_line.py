"""Read nvcc's three sources of options: its arguments, two variables, and options files."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from archgen._base.errors import ArchgenError
from archgen._catalog.tables import rows

_PREPEND_VARIABLE = "NVCC_PREPEND_FLAGS"
_APPEND_VARIABLE = "NVCC_APPEND_FLAGS"
_WORD = re.compile(r'(?:\\.|"(?:\\.|[^"\\])*"|\S)+', re.DOTALL)
_MOST_NESTED_FILES = 15


class NvccOption(NamedTuple):
    """One option with its value, or one input file."""

    name: str  # the short name if the option takes a value; empty for an input file
    value: str
    words: tuple[str, ...]  # as written, so that an option that is kept reaches nvcc unchanged
    files: tuple[tuple["NvccOption", ...], ...] = ()  # for --options-file, the options in each file


class CommandLine(NamedTuple):
    """The options of one call of nvcc, by where they were given."""

    prepended: tuple[NvccOption, ...]
    arguments: tuple[NvccOption, ...]
    appended: tuple[NvccOption, ...]

    @property
    def options(self) -> list[NvccOption]:
        """All options in the order in which nvcc reads them, with options files expanded."""
        return list(_expanded((*self.prepended, *self.arguments, *self.appended)))

    def without(
        self, names: Collection[str], write_file: Callable[[str], str]
    ) -> tuple[list[str], dict[str, str]]:
        """Return the arguments and the environment variables with the named options removed.

        An options file that holds one of them is replaced by a copy without it. `write_file` takes
        the text of the copy and returns its path.
        """
        variables: dict[str, str] = {}
        for variable, options in ((_PREPEND_VARIABLE, self.prepended), (_APPEND_VARIABLE, self.appended)):
            if options:
                variables[variable] = " ".join(_words_without(options, names, write_file))
        return list(_words_without(self.arguments, names, write_file)), variables


def read_command_line(arguments: Sequence[str], environment: Mapping[str, str], folder: str) -> CommandLine:
    """Parse the options that nvcc would see if it ran in `folder`."""
    prepended = _WORD.findall(environment.get(_PREPEND_VARIABLE, ""))
    appended = _WORD.findall(environment.get(_APPEND_VARIABLE, ""))
    return CommandLine(
        prepended=_parse_options(prepended, folder),
        arguments=_parse_options(arguments, folder),
        appended=_parse_options(appended, folder),
    )


@cache
def options_with_values() -> dict[str, str]:
    """Map both names of each option that takes a value to its short name."""
    return {name: short for long, short in rows("nvcc_options") for name in (long, short)}


def _parse_options(written: Sequence[str], folder: str, depth: int = 0) -> tuple[NvccOption, ...]:
    """Group words into options. `depth` counts the options files that the words are inside."""

    def text_of(word: str) -> str:
        return _unquoted(word) if depth else word

    options: list[NvccOption] = []
    words = iter(written)
    for word in words:
        text = text_of(word)
        name, equals, value = text.partition("=")
        if not text.startswith("-") or text == "-":
            option = NvccOption(name="", value=text, words=(word,))
        elif not _takes_value(name):
            option = NvccOption(name=text, value="", words=(word,))
        elif equals:
            option = NvccOption(name=_short_name(name), value=value, words=(word,))
        elif (next_word := next(words, None)) is not None:
            option = NvccOption(name=_short_name(name), value=text_of(next_word), words=(word, next_word))
        else:
            raise ArchgenError(f"{name} has no value")
        if option.name == "-optf":
            paths = option.value.replace('"', "").split(",")
            files = tuple(_read_options_file(path, folder, depth + 1) for path in paths)
            option = option._replace(files=files)
        options.append(option)
    return tuple(options)


def _takes_value(name: str) -> bool:
    return name in options_with_values() or bool(re.fullmatch(r"-X[a-z]+", name))


def _short_name(name: str) -> str:
    return options_with_values().get(name, name)


def _read_options_file(name: str, folder: str, depth: int) -> tuple[NvccOption, ...]:
    path = os.path.join(folder, name)
    if depth > _MOST_NESTED_FILES:
        raise ArchgenError(f"the options file {name} includes itself")
    if not os.path.isfile(path):  # reading a pipe would take its text away from nvcc
        raise ArchgenError(f"the options file {name} is not a regular file")
    try:
        with open(path, "rb") as file:
            text = os.fsdecode(file.read())
    except OSError as error:
        raise ArchgenError(f"the options file {name} cannot be read: {error.strerror}") from None
    return _parse_options(_WORD.findall(text), folder, depth)


def _unquoted(word: str) -> str:
    """In an options file, double quotes group and a backslash escapes. Single quotes mean nothing."""
    return re.sub(r'\\(.)|"', lambda match: match[1] or "", word, flags=re.DOTALL)


def _expanded(options: Iterable[NvccOption]) -> Iterator[NvccOption]:
    """Yield the options, with each options file replaced by the options that it holds."""
    for option in options:
        if not option.files:
            yield option
        for file_options in option.files:
            yield from _expanded(file_options)


def _words_without(
    options: Iterable[NvccOption], names: Collection[str], write_file: Callable[[str], str]
) -> Iterator[str]:
    for option in options:
        if not any(inner.name in names for inner in _expanded([option])):
            yield from option.words
            continue
        for file_options in option.files:
            if text := "\n".join(_words_without(file_options, names, write_file)):
                yield f"--options-file={write_file(text)}"
