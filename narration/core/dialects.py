"""Markdown as Slack, Telegram and Mattermost each need it. A quiet text pings nobody, and no text pings a crowd."""

import html
import re
from collections.abc import Sequence
from typing import NamedTuple

from markdown_it import MarkdownIt

from narration.core.spans import Kind, Span, parse, plain
from narration.core.splitting import utf16_length

_GAP = "\u200b"  # invisible, and enough to stop a platform from reading a mark or a mention
_ANYONE = re.compile(r"(?<![^\W_])@(?=[\w&])")

# Slack

_SLACK_MARKS = {Kind.BOLD: "*", Kind.ITALIC: "_", Kind.STRUCK: "~"}
_SLACK_WOULD_FORMAT = re.compile(r"(?<![\w*~`])([*_~`])(?=[^\s*_~`](?:[^\n]{0,300}?\S)?\1(?!\w))")
_SLACK_NAMED = re.compile(r"&lt;((?:@[UW]|#[CG])[A-Z0-9]{2,20}(?:\|[\w.-]{0,80})?)&gt;")
_SLACK_LINK = re.compile(r"<((?:https?|mailto):[^<>|]*)(?:\|([^<>]*))?>")


def to_slack(markdown: str, *, quiet: bool) -> str:
    return "".join(_slack(span, quiet) for span in parse(markdown))


def from_slack(mrkdwn: str) -> str:
    """Near enough to the Markdown that it came from for `copies` to compare them."""

    def link(found: re.Match[str]) -> str:
        address, label = found[1], found[2] or found[1]
        return label if address.endswith(label) else f"[{label}]({address})"  # Slack links bare addresses itself

    return html.unescape(_SLACK_LINK.sub(link, mrkdwn))


def _slack(span: Span, quiet: bool) -> str:
    text = html.escape(span.text, quote=False)
    inner = "".join(_slack(child, quiet) for child in span.children)
    match span.kind:
        case Kind.TEXT:
            text = _SLACK_WOULD_FORMAT.sub(rf"{_GAP}\1{_GAP}", text)
            return text if quiet else _SLACK_NAMED.sub(r"<\1>", text)
        case Kind.CODE:
            return f"`{text}`"
        case Kind.BLOCK:
            return f"```\n{text.replace('```', f'`{_GAP}``')}\n```"
        case Kind.QUOTE:
            return "\n".join(f"> {line}" for line in inner.split("\n"))
        case Kind.LINK:
            address, label = html.escape(span.detail, quote=False), html.escape(plain(span.children), quote=False)
            # `<https://…|label>` is a link in Slack's own form already.
            return f"<{label}>" if label.replace("|", "%7C") == address else f"<{address}|{label}>"
        case _:
            return f"{_SLACK_MARKS[span.kind]}{inner}{_SLACK_MARKS[span.kind]}"


# Telegram

_TELEGRAM_TYPES = {
    Kind.BOLD: "bold",
    Kind.ITALIC: "italic",
    Kind.STRUCK: "strikethrough",
    Kind.CODE: "code",
    Kind.BLOCK: "pre",
    Kind.QUOTE: "blockquote",
    Kind.LINK: "text_link",
}
_TELEGRAM_LINKS_TO = re.compile(r"https?://[^/?#]+\.", re.IGNORECASE)  # it refuses a host with no dot


class Formatted(NamedTuple):
    """Plain text with its formatting beside it, so that no character of the text can be taken for markup."""

    text: str
    entities: list[dict[str, str | int]]


def to_telegram(markdown: str, *, quiet: bool) -> Formatted:
    pieces, entities = list[str](), list[dict[str, str | int]]()

    def write(text: str, at: int) -> int:
        pieces.append(text)
        return at + utf16_length(text)

    def walk(spans: Sequence[Span], at: int) -> int:
        for span in spans:
            start, text = at, _ANYONE.sub(f"@{_GAP}", span.text) if quiet and span.kind == Kind.TEXT else span.text
            at = walk(span.children, write(text, at))
            is_mention = span.detail.startswith("tg://") and not quiet
            if span.kind == Kind.LINK and not (is_mention or _TELEGRAM_LINKS_TO.match(span.detail)):
                shown = span.detail.startswith("tg://") or plain(span.children) == span.detail
                at = write("" if shown else f" ({span.detail})", at)
            elif span.kind != Kind.TEXT and at > start:
                detail = {"url" if span.kind == Kind.LINK else "language": span.detail} if span.detail else {}
                entities.append({"type": _TELEGRAM_TYPES[span.kind], "offset": start, "length": at - start, **detail})
        return at

    walk(parse(markdown), 0)
    return Formatted("".join(pieces), sorted(entities, key=lambda entity: entity["offset"]))


# Mattermost

_COMMONMARK = MarkdownIt("commonmark", {"html": False})
_CROWD = re.compile(r"(?<![^\W_])@(?=(?:all|channel|here)(?![^\W_])|\w{0,7}&#)", re.IGNORECASE)
_SPELLED_AT = re.compile(r"&(?:#0*64|#x0*40|commat);", re.IGNORECASE)


def to_mattermost(markdown: str, *, quiet: bool) -> str:
    """It takes Markdown as it is, and has no switch for mentions. Code pings nobody, and must stay fit to copy."""
    mention = _ANYONE if quiet else _CROWD
    if not (mention.search(markdown) or "&" in markdown):
        return markdown
    lines = re.split(r"\r\n?|\n", markdown)
    for block in _COMMONMARK.parse(markdown):
        if block.map and any(child.type == "text" and mention.search(child.content) for child in block.children or []):
            for number in range(*block.map):
                lines[number] = mention.sub(f"@{_GAP}", _SPELLED_AT.sub("@", lines[number]))
    return "\n".join(lines)
