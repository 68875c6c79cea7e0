"""Remove and add entries in the text of an accepted-findings file. All other text stays as it is."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from yaml import MappingNode, Node, SequenceNode

from archgen._base.text import decode
from archgen._base.yaml_nodes import Document, is_blank
from archgen._check.accepted.entries import AcceptedEntry
from archgen._check.accepted.reading import list_node, read_entry, yaml_in
from archgen._check.accepted.writing import block_lines, flow_mapping

_LINE_END = re.compile("\r+\n|[\r\n\x85\u2028\u2029]")  # all that YAML counts as one
_DASH = re.compile(r"( *)-(?:\s|$)")
_ANCHOR = re.compile(r"(?<![^\s\[{,])&\S")
_NEXT_COMMA = re.compile(r"(?:\s|#[^\r\n]*[\r\n])*,")


class _Splice(NamedTuple):
    start: int
    end: int
    text: str = ""


class _Layout:
    """A file's text, and where in that its YAML nodes are."""

    def __init__(self, text: str, path: str) -> None:
        self.text = text
        yaml_text = yaml_in(decode(text.encode("utf-8", "surrogateescape")))
        self.document = Document(yaml_text, path)
        self.list_node = list_node(self.document)
        self.lines = _LINE_END.split(yaml_text)  # as YAML meets them
        self._line_starts = [0, *(match.end() for match in _LINE_END.finditer(text))]

    def line_start(self, number: int) -> int:
        return self._line_starts[number] if number < len(self._line_starts) else len(self.text)

    def start(self, node: Node) -> int:
        return self.line_start(node.start_mark.line) + int(node.start_mark.column)

    def end(self, node: Node) -> int:
        return self.line_start(node.end_mark.line) + int(node.end_mark.column)

    def end_line(self, node: Node | None) -> int:
        """The line at which a block ends: that of the next key, or one beyond the last."""
        if node is None or not "".join(self.lines[node.end_mark.line :]).strip():
            return len(self.lines)
        ends_with_the_text = node.end_mark.column >= len(self.lines[node.end_mark.line])
        return len(self.lines) if ends_with_the_text else int(node.end_mark.line)

    def after_last(self, lines: range, *, comments_beyond: int) -> int:
        """The line after the last that has YAML, or a comment which is indented beyond that column."""
        for number in reversed(lines):
            content = self.lines[number].lstrip()
            column = len(self.lines[number]) - len(content)
            if content and (not content.startswith("#") or column > comments_beyond):
                return number + 1
        return lines.start

    def new_lines(self, number: int, lines: str) -> _Splice:
        """Put lines before line `number`, with the file's own line ends."""
        offset = self.line_start(number)
        if offset and not _LINE_END.match(self.text[offset - 1]):
            lines = f"\n{lines}"
        first_line_end = re.search(r"\r+\n|[\r\n]", self.text)
        return _Splice(offset, offset, lines.replace("\n", first_line_end[0] if first_line_end else "\n"))

    def spliced(self, splices: Iterable[_Splice]) -> "_Layout":
        pieces: list[str] = []
        position = 0
        for start, end, text in sorted(splices):
            pieces += (self.text[position:start], text)
            position = max(position, end)
        return _Layout("".join(pieces) + self.text[position:], self.document.path)


def edited(
    text: str, path: str, cured: Collection[AcceptedEntry], new: Sequence[AcceptedEntry]
) -> tuple[str, set[AcceptedEntry]]:
    """The new text, and the entries that are gone from it. Entries are given and returned without a place.

    An entry with an anchor stays, as others may refer to it.
    """
    layout = _with_a_list(_Layout(text, path))
    if new:
        layout = layout.spliced(_appending(layout, new))
    if not isinstance(layout.list_node, SequenceNode):
        return layout.text, set()

    members = layout.list_node.value
    spans = _member_spans(layout, layout.list_node)
    entries: dict[_Splice, AcceptedEntry] = {}
    anchored = set()
    for member, span in zip(members, spans, strict=False):
        if not is_blank(member):
            entries[span] = read_entry(layout.document, member)._replace(place="")
            if _ANCHOR.search(layout.text[span.start : span.end]):
                anchored.add(entries[span])
    removed = {entry for entry in entries.values() if entry in cured and entry not in anchored}
    removals = {span for span, entry in entries.items() if entry in removed}
    if layout.list_node.flow_style:
        removals |= set(_spare_commas(layout.text, spans, removals))
    return (layout.spliced(removals) if removals else layout).text, removed


def _with_a_list(layout: _Layout) -> _Layout:
    """Give the file an `accept` key if it has none, and make a lone entry a list of one."""
    root, node = layout.document.root, layout.list_node
    if node is None and isinstance(root, MappingNode) and root.flow_style:
        offset = layout.start(root) + 1
        return layout.spliced([_Splice(offset, offset, '"accept": [], ' if root.value else '"accept": []')])
    if node is None:
        indent = " " * root.start_mark.column if isinstance(root, MappingNode) else ""
        line = layout.after_last(range(layout.end_line(root)), comments_beyond=-1)
        return layout.spliced([layout.new_lines(line, f"{indent}accept:\n")])
    start, end = layout.start(node), layout.end(node)
    if is_blank(node) and isinstance(root, MappingNode) and root.flow_style:
        return layout.spliced([_Splice(start, end, "[]")])
    if not isinstance(node, MappingNode):
        return layout
    if node.flow_style:
        return layout.spliced([_Splice(start, start, "["), _Splice(end, end, "]")])
    lines = range(node.start_mark.line + 1, layout.end_line(node))
    lines = range(lines.start, layout.after_last(lines, comments_beyond=0))
    offsets = [layout.line_start(number) for number in lines]
    return layout.spliced(
        [_Splice(start, start, "- "), *(_Splice(offset, offset, "  ") for offset in offsets)]
    )


def _appending(layout: _Layout, entries: Sequence[AcceptedEntry]) -> list[_Splice]:
    root, node = layout.document.root, layout.list_node
    assert isinstance(root, MappingNode) and node is not None
    members = node.value if isinstance(node, SequenceNode) else []
    if isinstance(node, SequenceNode) and node.flow_style and (members or root.flow_style):
        offset = layout.end(members[-1]) if members else layout.end(node) - 1
        mappings = ", ".join(map(flow_mapping, entries))
        return [_Splice(offset, offset, f", {mappings}" if members else mappings)]

    if members:
        dashes, indent = _dash_lines(layout, node)
        lines = range(dashes[-1], layout.end_line(node))
        # Comments at the left stay with the key that follows them, if one does.
        is_last_key = root.value[-1][1] is node
        line = layout.after_last(lines, comments_beyond=-1 if is_last_key else len(indent))
        return [layout.new_lines(line, block_lines(entries, indent))]

    # The first entries take the place of `[]` or `null`. A comment between the brackets stays.
    start, end = layout.start(node), layout.end(node)
    removals = [_Splice(len(layout.text[:start].rstrip(" ")), end)]
    if "#" in layout.text[start:end]:
        removals = [_Splice(start, start + 1), _Splice(end - 1, end)]
    indent = " " * (root.start_mark.column + 2)
    return [*removals, layout.new_lines(node.end_mark.line + 1, block_lines(entries, indent))]


def _dash_lines(layout: _Layout, node: Node) -> tuple[list[int], str]:
    """The line on which each member of a list starts, and the indentation of those lines."""
    indents = {}
    for number in range(node.start_mark.line, layout.end_line(node)):
        if dash := _DASH.match(layout.lines[number]):
            indents[number] = dash[1]
    outermost = min(indents.values(), key=len)
    return [number for number, indent in indents.items() if indent == outermost], outermost


def _member_spans(layout: _Layout, node: SequenceNode) -> list[_Splice]:
    """The text of each member. A comment that starts no further right than the dashes belongs to none."""
    if node.flow_style:
        return [_Splice(layout.start(member), layout.end(member)) for member in node.value]
    dashes, indent = _dash_lines(layout, node)
    spans = []
    for first, beyond in pairwise([*dashes, layout.end_line(node)]):
        end_line = layout.after_last(range(first, beyond), comments_beyond=len(indent))
        spans.append(_Splice(layout.line_start(first), layout.line_start(end_line)))
    return spans


def _spare_commas(text: str, spans: Sequence[_Splice], removals: set[_Splice]) -> Iterator[_Splice]:
    """In brackets: the comma after each member that goes, and after the one that becomes the last."""
    kept = [span for span in spans if span not in removals]
    becomes_last = kept[-1:] if spans and spans[-1] in removals else []
    for span in (*removals, *becomes_last):
        if comma := _NEXT_COMMA.match(text, span.end):
            yield _Splice(comma.end() - 1, comma.end())
