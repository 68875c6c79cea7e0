"""Settle what a GPU is from a name, the user's aliases and any stated capability."""

import re
from collections.abc import Mapping

from archgen._base.errors import ArchgenError
from archgen._catalog.architectures import same_chip
from archgen._catalog.gpus import Model, find, identify, second_meaning
from archgen._fleet.counts import Counted, counted_names
from archgen._model.versions import Capability


class Names:
    def __init__(self, aliases: Mapping[str, str]) -> None:
        self._aliases = {alias.lower(): meaning for alias, meaning in aliases.items()}

    def is_alias(self, name: str) -> bool:
        return name.lower() in self._aliases

    def meaning(self, name: str) -> str:
        return self._aliases.get(name.lower(), name)

    def identify(self, name: str) -> Model:
        return identify(self.meaning(name))

    def find(self, name: str) -> Model | None:
        return find(self.meaning(name))

    def contradiction(self, name: str, stated: Capability) -> str | None:
        """Only ever a warning: the catalogue will grow, and stored files must keep opening."""
        model = self.find(name)
        if model is None or any(
            each and same_chip(each.capability, stated) for each in (model, second_meaning(name))
        ):
            return None
        return f"{name} is {model.capability} in the catalogue; using the stated capability, {stated}"

    def two_meanings(self, name: str) -> str | None:
        """`titanx` is one card's whole name, and what people call another."""
        other = None if self.is_alias(name) else second_meaning(name)
        model = other and find(name)
        if not (model and other):
            return None
        return (
            f"'{name}' is ambiguous: it could be {model.name} ({model.capability})"
            f" or {other.name} ({other.capability})"
        )

    def in_row(self, text: str, several_hint: str) -> list[Counted]:
        """The GPUs in a row of a fleet file, or after --gpu. What is a name as it stands stays one."""
        if self.is_alias(text) or find(text):
            return [Counted(text)]
        parts = counted_names(text)
        if any(part.number is not None for part in parts):
            return parts
        if re.search(r"(?i)[a-z]\w*, ?\w", text):
            raise ArchgenError(f"'{text}' looks like several GPUs in one row", hint=several_hint)
        return [Counted(text)]

    def doubt(self, name: str) -> str | None:
        """Of a name that may not be what was meant, and is accepted because stored files have it."""
        if ambiguity := self.two_meanings(name):
            return f"{ambiguity}; taking the first. Give the full name or the capability to say which"
        if name[:1].isdigit() and not self.is_alias(name) and (typed := counted_names(name)[0]).number:
            return f"'{name}' is taken for one GPU; for a count, write '{typed.number}x {typed.name}'"
        return None
