"""Telegram's plain text with entities."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from narration.core.splitting import utf16_length
from narration.platforms.markdown import GAP
from narration.platforms.markdown.spans import Kind, Span, parse, plain

_TYPES = {
    Kind.BOLD: "bold",
    Kind.ITALIC: "italic",
    Kind.STRUCK: "strikethrough",
    Kind.CODE: "code",
    Kind.BLOCK: "pre",
    Kind.QUOTE: "blockquote",
    Kind.LINK: "text_link",
}
_LINKS_TO = re.compile(r"https?://[^/?#]+\.", re.IGNORECASE)  # it refuses a host with no dot
_MENTION = re.compile(r"(?<![^\W_])@(?=\w)")


class Formatted(NamedTuple):
    """Plain text with its formatting beside it, so that no character of the text can be taken for markup."""

    text: str
    entities: list[dict[str, str | int]]


def to_telegram(
    markdown: str, *, quiet: bool, escaped: bool = False, formatted: bool = True, lead: str = ""
) -> Formatted:
    """Unless it is `formatted`, there are no entities: links are written out, and struck words keep their marks.

    `lead` comes first, as it is.
    """
    pieces, entities = list[str](), list[dict[str, str | int]]()

    def write(text: str, at: int) -> int:
        pieces.append(text)
        return at + utf16_length(text)

    def walk(spans: Sequence[Span], at: int, *, in_link: bool) -> int:
        for span in spans:
            start, text, is_link = at, span.text, span.kind == Kind.LINK
            if quiet and span.kind == Kind.TEXT:
                text = _MENTION.sub(f"@{GAP}", text)
            marks = "~~" if span.kind == Kind.STRUCK and not formatted else ""
            at = write(marks, walk(span.children, write(marks + text, at), in_link=in_link or is_link))
            is_mention = span.detail.startswith("tg://")
            if is_link and not (formatted and (_LINKS_TO.match(span.detail) or (is_mention and not quiet))):
                at = write("" if is_mention or plain(span.children) == span.detail else f" ({span.detail})", at)
            elif span.kind == Kind.CODE and in_link:
                continue  # one cannot hold the other, and the address matters more
            elif formatted and span.kind != Kind.TEXT and at > start:
                detail = {"url" if is_link else "language": span.detail} if span.detail else {}
                entities.append({"type": _TYPES[span.kind], "offset": start, "length": at - start, **detail})
        return at

    walk(parse(markdown, escaped=escaped), write(lead, 0), in_link=False)
    return Formatted("".join(pieces), sorted(entities, key=lambda entity: entity["offset"]))
