"""Reads Markdown for the platforms that have a markup of their own.

It is read as chat apps read it: a line at a time, with lists, indents and line breaks left as they were typed.
Whatever is not plainly formatting stays text.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import groupby

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode


class Kind(StrEnum):
    TEXT = "text"
    BOLD = "strong"
    ITALIC = "em"
    STRUCK = "s"
    LINK = "link"
    CODE = "code_inline"
    BLOCK = "block"
    QUOTE = "quote"


@dataclass(frozen=True, slots=True)
class Span:
    kind: Kind
    text: str = ""  # of text, code and blocks; the others have children
    children: Sequence["Span"] = ()
    detail: str = ""  # a link's address, or a block's language


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        """`<std::vector>`, `<me@example.com>` and `[file](src/a.py)` would lose words as links."""
        return url.lower().startswith(("http://", "https://", "tg://user?"))


_BLOCKS = _Parser("zero").enable(["fence", "table"]).disable("inline")
_INLINE = _Parser("zero").enable(["escape", "backticks", "emphasis", "strikethrough", "link", "autolink"])
_MAY_HAVE_BLOCKS = re.compile(r"```|~~~|\|")
_MARKED = re.compile(r"[\\`*_~<\[]")
_HEADING = re.compile(r"#{1,6} +(?=\S)")
_QUOTED = re.compile(r">(?: |$)")
_IN_A_WORD = re.compile(r"[A-Za-z0-9/]")
_NEWLINE = Span(Kind.TEXT, "\n")


def parse(markdown: str) -> list[Span]:
    spans = list(_blocks(re.sub(r"\r\n?", "\n", markdown)))
    # Each block ends in a newline. A text that is nothing but markup would be refused as empty.
    return spans[:-1] if plain(spans).strip() else [Span(Kind.TEXT, markdown)]


def _blocks(markdown: str) -> Iterator[Span]:
    lines, done = markdown.split("\n"), 0
    for token in _BLOCKS.parse(markdown) if _MAY_HAVE_BLOCKS.search(markdown) else ():
        if token.map and token.type in ("fence", "table_open"):
            start, end = token.map
            code = token.content.removesuffix("\n") if token.type == "fence" else "\n".join(lines[start:end])
            # No platform here has tables. A fixed width helps one, but would show its formatting raw.
            if code.strip() and (token.type == "fence" or not re.search(r"\*\*|`|\]\(|\\", code)):
                yield from _prose(lines[done:start])
                yield from (Span(Kind.BLOCK, code, detail=token.info.strip().partition(" ")[0]), _NEWLINE)
                done = end
    yield from _prose(lines[done:])


def _prose(lines: list[str]) -> Iterator[Span]:
    for quoted, run in groupby(lines, lambda line: bool(_QUOTED.match(line))):
        spans = [span for line in run for span in (*_line(line[2:] if quoted else line), _NEWLINE)]
        yield from (Span(Kind.QUOTE, children=spans[:-1]), _NEWLINE) if quoted else spans


def _line(line: str) -> list[Span]:
    if heading := _HEADING.match(line):
        words = _inline(line[heading.end() :].rstrip())
        return words if any(span.kind == Kind.BOLD for span in words) else [Span(Kind.BOLD, children=words)]
    return _inline(line)


def _inline(line: str) -> list[Span]:
    if not _MARKED.search(line):
        return [Span(Kind.TEXT, line)]
    try:
        return _spans(SyntaxTreeNode(_INLINE.parseInline(line)[0].children or []))
    except RecursionError:  # hundreds of nested marks
        return [Span(Kind.TEXT, line)]


def _spans(parent: SyntaxTreeNode) -> list[Span]:
    spans: list[Span] = []
    for node in parent.children:
        kind, before = Kind(node.type), spans[-1].text[-1:] if spans else ""
        if kind in (Kind.TEXT, Kind.CODE):
            spans.append(Span(kind, node.content))
        elif kind == Kind.LINK:
            address = str(node.attrs["href"])
            spans.append(Span(kind, children=_spans(node) or [Span(Kind.TEXT, address)], detail=address))
        elif node.markup == "__" or _IN_A_WORD.match(before):  # `__init__.py` and `2*3*4`
            spans += [Span(Kind.TEXT, node.markup), *_spans(node), Span(Kind.TEXT, node.markup)]
        else:
            spans.append(Span(kind, children=_spans(node)))
    return [span for span in spans if span.text or span.children]


def plain(spans: Sequence[Span]) -> str:
    return "".join(span.text or plain(span.children) for span in spans)
