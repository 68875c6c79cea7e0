"""YAML as nodes, which keep what `safe_load` loses: `550.90` as written, repeated keys and lines."""

import re
from collections.abc import Collection
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from archgen._base.errors import ArchgenError, did_you_mean
from archgen._base.phrases import shortened

MAX_DEPTH = 20
MAX_VALUES = 2_000_000  # counted as aliases and merges expand them

Parser: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class _Composer(yaml.composer.Composer):
    """PyYAML's Python composer over its C parser: the C composer crashes on deep nesting."""

    def __init__(self, text: str) -> None:
        super().__init__()
        parser = Parser(text)
        self.check_event, self.peek_event, self.get_event = (
            parser.check_event,
            parser.peek_event,
            parser.get_event,
        )
        self.resolve = parser.resolve
        self.depth = 0

    def descend_resolver(self, *_: object) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            problem = f"nested deeper than the limit of {MAX_DEPTH}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.peek_event().start_mark)

    def ascend_resolver(self) -> None:
        self.depth -= 1


class Document:
    """One YAML file, and the reading of its nodes with errors that name the line."""

    def __init__(self, text: str, path: str) -> None:
        self.path = path
        self._values_left = MAX_VALUES
        try:
            self.root: Node | None = _Composer(text).get_single_node()
        except yaml.YAMLError as error:
            raise _syntax_error(error, text, path) from None

    def place(self, node: Node) -> str:
        return f"{self.path}:{node.start_mark.line + 1}"

    def error(self, node: Node, fact: str, hint: str = "") -> ArchgenError:
        return ArchgenError(fact, place=self.place(node), hint=hint)

    def text(self, node: Node, what: str) -> str:
        if not isinstance(node, ScalarNode):
            raise self.error(node, f"{what} must be a single value", "remove the brackets or indentation")
        self._spend(node, 1 + len(node.value) // 64)
        return str(node.value).strip()

    def items(self, node: Node) -> list[Node]:
        """A list's members; one value is a list of one."""
        members = node.value if isinstance(node, SequenceNode) else [node]
        self._spend(node, len(members))
        return [member for member in members if not is_blank(member)]

    def fields(self, node: Node, what: str, known: Collection[str] | None, depth: int = 0) -> dict[str, Node]:
        """A mapping with its merges applied. Known keys may come in any case; None takes any key."""
        if not isinstance(node, MappingNode):
            raise self.error(node, f"{what} must be `key: value` pairs", "put a space after each colon")
        if depth > MAX_DEPTH:
            raise self.error(
                node, f"merges go deeper than the limit of {MAX_DEPTH}", "is one merged into itself?"
            )
        self._spend(node, 1 + len(node.value))
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        lines: dict[str, int] = {}
        for key_node, value in node.value:
            key = self.text(key_node, "a key")
            if known is not None:
                key = re.sub("[- ]", "_", key.lower())
            if key.lower() in lines:
                fact = f"'{key}' is repeated; it is also on line {lines[key.lower()]}"
                raise self.error(key_node, fact, "keep one of them, or start a new row with `- `")
            lines[key.lower()] = key_node.start_mark.line + 1
            if key == "<<":
                for parent in reversed(self.items(value)):
                    merged |= self.fields(parent, "a merge", known, depth + 1)
            elif known is None or key in known:
                own[key] = value
            else:
                hint = f"{did_you_mean(key, known)}the keys here are {', '.join(known)}"
                raise self.error(key_node, f"unknown key '{shortened(key)}' in {what}", hint)
        return {key: value for key, value in (merged | own).items() if not is_blank(value)}

    def _spend(self, node: Node, values: int) -> None:
        self._values_left -= values
        if self._values_left < 0:
            fact = f"with its aliases expanded, the file passes the limit of {MAX_VALUES:,} values"
            raise self.error(node, fact, "use one row per model and driver, with host ranges")


def without_title(text: str, keys: Collection[str]) -> str:
    """Blank any prose above the first key, keeping the line numbers."""
    first_key = re.search(rf"(?im)^ *(?:{'|'.join(keys)}) *:", text)
    above = text[: first_key.start()] if first_key else ""
    has_prose = any(line and line[0] != "#" for line in above.split("\n"))
    # `driver 470` is a setting that lacks its colon, and must not pass for a title.
    if has_prose and re.search(r"(?im)^ *(?:[-{\[%]|(?:driver|version|policy|aliases)\b)|^[^#\n]*:", above):
        return text
    return "\n" * above.count("\n") + text[len(above) :]


def is_blank(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style and node.value in ("", "~", "null", "Null", "NULL")


def _syntax_error(error: yaml.YAMLError, text: str, path: str) -> ArchgenError:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        control = re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]", text)
        line = text.count("\n", 0, control.start() if control else 0) + 1
        return ArchgenError("it holds a control character", place=f"{path}:{line}", hint="remove it")
    lines = text.split("\n")
    source = lines[min(mark.line, len(lines) - 1)]
    problem = " ".join(filter(None, (getattr(error, "context", ""), getattr(error, "problem", ""))))
    if re.match(" *\t", source):
        hint = "indent with spaces, not tabs"
    elif re.search(r"\w-?\[", source):
        hint = "inside [ ] or { }, a host range needs quotes: 'gpu[01-08]'"
    else:
        hint = "check the indentation, quotes and brackets here and just above"
    return ArchgenError(f"not valid YAML: {problem}", place=f"{path}:{mark.line + 1}", hint=hint)
