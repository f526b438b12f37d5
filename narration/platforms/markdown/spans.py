"""Reads Markdown for the platforms that have a markup of their own.

It is read as chat apps read it: a line at a time, with lists, indents and line breaks left as they were typed.
Whatever is not plainly formatting stays text. A backslash is an escape only in text that went through `markup.escape`:
in an agent's words it is far more often part of a path, a pattern or a formula.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby

from narration.core import blocks
from narration.core.splitting import UNSPACED
from narration.platforms.markdown import emphasis


class Kind(Enum):
    TEXT = auto()
    BOLD = auto()
    ITALIC = auto()
    STRUCK = auto()
    LINK = auto()
    CODE = auto()
    BLOCK = auto()
    QUOTE = auto()


@dataclass(frozen=True, slots=True)
class Span:
    kind: Kind
    text: str = ""  # of text, code and blocks; the others have children
    children: Sequence["Span"] = ()
    detail: str = ""  # a link's address, or a block's language


# A bare address after its scheme. Marks at its very end are left out, since they may close a phrase around it.
ADDRESS = rf"(?:://|\bwww\.)(?:[^\s<>`*\u3000-\u303f\uff00-\uffef]|\*++(?![{UNSPACED}]))*(?<![*_~.,;:!?)\"'])"

# `<std::vector>`, `<me@example.com>` and `[file](src/a.py)` would lose words as links.
_SCHEME = r"(?i:https?://|tg://user\?)"
_TOKENS = rf"""
    (?<![`\\])(?P<ticks>`{{1,20}}+)(?P<code>[^`].{{0,4000}}?)(?<!`)(?P=ticks)(?!`)
  | \[(?P<label>(?:\\.|[^\[\]\\]|\[[^\[\]]{{0,200}}\]){{0,1000}}+)\]
    \(<?(?P<address>{_SCHEME}(?:[^\s()<>]|\([^\s()<>]{{0,200}}\)){{1,4000}}+)>?(?P<title>[ ]"[^"]{{0,200}}")?\)
  | <(?P<autolink>{_SCHEME}[^\s<>]++)>
  | {ADDRESS}
  | \\\([^\n]{{1,300}}?\\\) | \\\[[^\n]{{1,300}}?\\\]                            # formulas
  | (?<![\w$])(?P<dollars>\$\$?)[^\s\d$*][^$]{{0,300}}(?<![\s*])(?P=dollars)(?!\w)
  | (?P<marks>\*+|_+|~+)
"""
_AS_TYPED = re.compile(_TOKENS, re.VERBOSE)
_ESCAPED = re.compile(r"\\(?P<escape>[!-/:-@\[-`{-~]) |" + _TOKENS.replace(f"| {ADDRESS}", ""), re.VERBOSE)
_STYLES = {"*": Kind.ITALIC, "_": Kind.ITALIC, "**": Kind.BOLD, "~~": Kind.STRUCK}
_HEADING = re.compile(r"#{2,6} +(?=\S)|# +(?=[^\sa-z])")  # `# install it` is a comment or a prompt
_QUOTED = re.compile(r">(?: |$)")
_LIST_ITEM = re.compile(r"\s*(?:[-*+•]|\d{1,3}[.)]) ")
_NEWLINE = Span(Kind.TEXT, "\n")


def parse(markdown: str, *, escaped: bool = False) -> list[Span]:
    spans = list(_blocks(re.sub(r"\r\n?", "\n", markdown) + "\n", _ESCAPED if escaped else _AS_TYPED))
    # Each block ends in a newline. A text that is nothing but markup would be refused as empty.
    return spans[:-1] if plain(spans).strip() else [Span(Kind.TEXT, markdown)]


def plain(spans: Sequence[Span]) -> str:
    return "".join(span.text or plain(span.children) for span in spans)


def _blocks(text: str, tokens: re.Pattern[str]) -> Iterator[Span]:
    done = 0
    for block in blocks.find(text):
        if spans := _code(text, block) if isinstance(block, blocks.Code) else _table(text, block, tokens):
            yield from _prose(text[done : block.start], tokens)
            yield from (*spans, _NEWLINE)
            done = block.end
    yield from _prose(text[done:], tokens)


def _code(text: str, block: blocks.Code) -> list[Span]:
    margin = re.compile(rf"^{'[> ]' if '>' in block.prefix else '[ ]'}{{0,{len(block.prefix)}}}", re.MULTILINE)
    code = margin.sub("", text[block.body_start : block.body_end]).removesuffix("\n")
    if block.info != block.language:  # code that begins on the fence's line, or the name of a file
        code = f"{block.info}\n{code}"
    if not code.strip():
        return []
    list_marker = [Span(Kind.TEXT, f"{block.prefix.rstrip()}\n")] if block.prefix.strip("> \t") else []
    return [*list_marker, Span(Kind.BLOCK, code, detail=block.language)]


def _table(text: str, block: blocks.Table, tokens: re.Pattern[str]) -> list[Span]:
    """No platform here has tables, so one is set in a fixed width, unless that would disable its links."""
    table = text[block.start : block.end].removesuffix("\n")
    if re.search(rf"\]\(<?{_SCHEME}", table):
        return []

    def unformatted(cell: re.Match[str]) -> str:
        spans = _inline(cell[0], tokens)
        return cell[0] if any(span.kind == Kind.STRUCK for span in spans) else plain(spans).ljust(len(cell[0]))

    return [Span(Kind.BLOCK, re.sub(r"(?:`[^`\n]{1,300}`|[^|\n])+", unformatted, table))]


def _prose(text: str, tokens: re.Pattern[str]) -> Iterator[Span]:
    for quoted, run in groupby(text.split("\n")[:-1], lambda line: bool(_QUOTED.match(line))):
        spans = list(_lines([line[2:] if quoted else line for line in run], tokens))
        yield from (Span(Kind.QUOTE, children=spans[:-1]), _NEWLINE) if quoted else spans


def _lines(lines: list[str], tokens: re.Pattern[str]) -> Iterator[Span]:
    in_list = False
    for line in lines:
        if _LIST_ITEM.match(line):
            in_list = True
        elif line[:1].strip():
            in_list = False
        if line.startswith(("    ", "\t")) and not in_list:  # indented code
            yield Span(Kind.TEXT, line)
        elif heading := _HEADING.match(line):
            words = _inline(line[heading.end() :].rstrip(), tokens)
            yield from words if any(span.kind == Kind.BOLD for span in words) else [Span(Kind.BOLD, children=words)]
        else:
            yield from _inline(line, tokens)
        yield _NEWLINE


@dataclass(frozen=True, slots=True)
class _Opening:
    mark: str
    end: int  # in the line
    index: int  # of the span that holds the mark, as text until it is closed


def _inline(line: str, tokens: re.Pattern[str], *, in_link: bool = False) -> list[Span]:
    spans, openings, done = list[Span](), list[_Opening](), 0
    for token in tokens.finditer(line):
        spans.append(Span(Kind.TEXT, line[done : token.start()]))
        done = token.end()
        if not token["marks"]:
            spans += [Span(Kind.TEXT, token[0])] if in_link and token["autolink"] else _token(token, tokens)
        elif not _close(line, token, spans, openings):
            # Inside a phrase, a second mark like its own could belong to either of them.
            if all(opening.mark != token[0] for opening in openings) and emphasis.may_open(line, *token.span()):
                openings.append(_Opening(token[0], token.end(), len(spans)))
            spans.append(Span(Kind.TEXT, token[0]))
    return _joined([*spans, Span(Kind.TEXT, line[done:])])


def _token(token: re.Match[str], tokens: re.Pattern[str]) -> list[Span]:
    if (code := token["code"]) and code.strip():
        return [Span(Kind.CODE, code[1:-1] if len(token["ticks"]) > 1 and code[0] == code[-1] == " " else code)]
    if address := token["address"] or token["autolink"]:
        label = _inline(token["label"], tokens, in_link=True) if token["label"] else [Span(Kind.TEXT, address)]
        if token["label"] == address:
            label = [Span(Kind.TEXT, address)]
        return [Span(Kind.LINK, children=label, detail=address), Span(Kind.TEXT, token["title"] or "")]
    return [Span(Kind.TEXT, token.groupdict().get("escape") or token[0])]


def _close(line: str, run: re.Match[str], spans: list[Span], openings: list[_Opening]) -> bool:
    """Wrap the phrase that this run of marks ends, or the two that `***` ends, and say whether there was one."""
    closed = [opening for opening in openings if opening.mark == run[0]]
    if not closed and run[0] == "***" and {opening.mark for opening in openings[-2:]} == {"*", "**"}:
        closed = [openings[-1], openings[-2]]
    end = run.start()
    for opening in closed:
        if not emphasis.may_close(line, opening.mark, opening.end, end):
            return False
        end += len(opening.mark)
    for opening in closed:
        children = _joined(spans[opening.index + 1 :])
        if opening.mark == "***":
            children = [Span(Kind.ITALIC, children=children)]
        spans[opening.index :] = [Span(_STYLES.get(opening.mark, Kind.BOLD), children=children)]
        del openings[openings.index(opening) :]
    return bool(closed)


def _joined(spans: Sequence[Span]) -> list[Span]:
    """With neighbouring texts made one, and empty ones left out."""
    joined = list[Span]()
    for is_text, run in groupby(spans, lambda span: span.kind == Kind.TEXT):
        neighbours = list(run)
        joined += [Span(Kind.TEXT, plain(neighbours))] if is_text else neighbours
    return [span for span in joined if span.text or span.children]
