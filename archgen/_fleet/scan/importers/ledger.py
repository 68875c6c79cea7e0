"""Account for every line. An importer takes those that it reads, and what nobody takes stops the scan."""

import re
from collections.abc import Iterator

from archgen._base.errors import ArchgenError, CannotTellError
from archgen._base.phrases import shortened
from archgen._fleet.counts import counted_name
from archgen._fleet.scan.records import Note, Reading
from archgen._fleet.scan.signs import model_like_words, names_a_model

SSH_FAILURE = re.compile(
    r"(?m)^(ssh: |Host key verification|Connection (closed|reset|timed out)|kex_exchange"
    r"|.{0,99}Permission denied)"
)
_CHATTER = re.compile(
    r"(?i)#|\u279c|(\S+: )?\[?(deprecation )?warning\b|sep=.$|[\s,;=\"-]*$"
    r"|(shared )?connection to \S+ closed\."
)
_NO_TITLE = re.compile(r"(?i)gpu:\S|^\[|error|ssh:")
_FORMATS = (
    "give the output of nvidia-smi, lspci -nn, sinfo, scontrol or kubectl, or a table with a GPU column"
)


class Ledger:
    def __init__(self, text: str, place: str) -> None:
        self.place = place
        self.left = {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip()}
        self.first_taken: int | None = None
        self.names_read = ""  # of the GPUs that importers found, in lower case

    def lines(self) -> list[tuple[int, str]]:
        return list(self.left.items())

    def text(self) -> str:
        return "\n".join(self.left.values())

    def take(self, number: int) -> str:
        """Strike a line off, and give its place."""
        self.left.pop(number, None)
        self.first_taken = min(number, self.first_taken or number)
        return f"{self.place}:{number}"

    def matching(self, pattern: re.Pattern[str]) -> list[tuple[str, re.Match[str]]]:
        """Take the lines that match, each with its place."""
        return [(self.take(number), match) for number, line in self.lines() if (match := pattern.match(line))]

    def blocks(
        self, start: re.Pattern[str], member: re.Pattern[str], end: str | None = None
    ) -> list[tuple[str, str]]:
        """Take each line that starts a block, and the members that follow it. Gives places and texts."""
        found: list[tuple[str, list[str]]] = []
        is_open = False
        for number, line in self.lines():
            if start.match(line):
                found.append((self.take(number), [line]))
                is_open = True
            elif is_open and member.match(line) and (end or not _is_an_inventory(line)):
                self.take(number)
                found[-1][1].append(line)
            is_open = is_open and not (end and end in line)
        return [(place, "\n".join(lines)) for place, lines in found]

    def leftovers(self, *, beside_hosts: bool = False) -> Iterator[Reading]:
        """Chatter is nothing, and a title is a warning. `beside_hosts`: all that was read came from hosts."""
        left = [(number, line.strip()) for number, line in self.lines() if not _CHATTER.match(line.strip())]
        if self.first_taken is None and not beside_hosts:
            fact = f"not an inventory that archgen knows: {shortened(left[0][1])}" if left else "it is empty"
            yield ArchgenError(fact, place=self.place, hint=_FORMATS)
            return
        for number, line in left:
            place = f"{self.place}:{number}"
            if SSH_FAILURE.match(line):
                yield no_answer(line, place)
            elif number < (self.first_taken or number + 1) and self._could_be_a_title(line):
                yield Note(f"passed over as a title: {shortened(line)}", place)
            else:
                hint = (
                    "remove it or start it with #; or give each format its own file, and a table its header"
                )
                yield ArchgenError(f"this line is not understood: {shortened(line)}", place=place, hint=hint)
                return

    def _could_be_a_title(self, line: str) -> bool:
        """A word like a model's name is safe only in a phrase, as `A100 cluster inventory` above A100s."""
        suspects = model_like_words(line)
        in_a_phrase = len(line.split()) > 2 and not counted_name(line).number
        is_about_the_rest = all(re.search(rf"\b{word}\b", self.names_read) for word in suspects)
        return not _NO_TITLE.search(line) and (not suspects or (in_a_phrase and is_about_the_rest))


def _is_an_inventory(line: str) -> bool:
    """`  8 Tesla T4` or `Rack2: 8x A100` below a report looks like a part of it."""
    return "=" not in line and names_a_model(line.partition(": ")[2] if re.match(r"\S+: ", line) else line)


def no_answer(said: str, place: str) -> CannotTellError:
    hint = "scan again when it answers, or leave it out of the input"
    return CannotTellError(f"no answer: {shortened(said, 150)}", place=place, hint=hint)
