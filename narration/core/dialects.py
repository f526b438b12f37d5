"""Markdown as Slack, Telegram and Mattermost each need it. A quiet text pings nobody, and no text pings a crowd.

An `escaped` text is one that we wrote ourselves, with `markup.escape`.
"""

import html
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from markdown_it import MarkdownIt

from narration.core import emoji_names
from narration.core.spans import ADDRESS, Kind, Span, parse, plain
from narration.core.splitting import utf16_length

_GAP = "\u200b"  # invisible, and enough to stop a platform from reading a mark or a mention

# Slack

_SLACK_MARKS = {Kind.BOLD: "*", Kind.ITALIC: "_", Kind.STRUCK: "~", Kind.CODE: "`"}
_SLACK_READS = re.compile(
    rf"""
    (?P<address>{ADDRESS})              # which it links before it looks for marks
  | (?P<mark>[*_~`])(?P=mark)*
  | ^&gt;
  | (?<=[A-Za-z0-9])(?=(?P<emoji>{emoji_names.NAME})):
    """,
    re.VERBOSE | re.MULTILINE,
)
_SLACK_EDGE = re.compile(r"[\s!-/:-@\[-`{-~]|$")  # what it must find outside a mark
_SLACK_NAMED = re.compile(r"&lt;((?:@[UW]|#[CG])[A-Z0-9]{2,20}(?:\|[\w.-]{0,80})?)&gt;")
_SLACK_LINK = re.compile(r"<((?:https?://|mailto:|tel:)([^<>|]*))(?:\|([^<>]*))?>")


def to_slack(markdown: str, *, quiet: bool, escaped: bool = False) -> str:
    return _slack(parse(markdown, escaped=escaped), quiet)


def from_slack(mrkdwn: str) -> str:
    """Near enough to the Markdown that it came from for `copies` to compare them."""

    def link(found: re.Match[str]) -> str:
        address, label = found[1], found[3] or found[1]
        return label if label in (address, found[2]) else f"[{label}]({address})"  # Slack links bare addresses itself

    return emoji_names.with_symbols(html.unescape(_SLACK_LINK.sub(link, mrkdwn)))


def _slack(spans: Sequence[Span], quiet: bool, open_marks: str = "", later: str = "") -> str:
    """`open_marks` are those of the phrases around these spans, and `later` has the marks that follow on their line."""
    pieces = list[str]()
    for index in reversed(range(len(spans))):
        span = spans[index]
        if span.kind == Kind.TEXT or (span.kind == Kind.CODE and "`" in span.text):
            piece = _disarm_marks(html.escape(span.text, quote=False), open_marks, later)
            piece = piece if quiet else _SLACK_NAMED.sub(r"<\1>", piece)
        elif mark := _SLACK_MARKS.get(span.kind):
            inner = html.escape(span.text, quote=False) or _slack(span.children, quiet, open_marks + mark, later)
            before, after = plain(spans[index - 1 : index])[-1:], plain(spans[index + 1 : index + 2])[:1]
            piece = f"{_gap_beside(before)}{mark}{inner}{mark}{_gap_beside(after)}"
        else:
            piece = _slack_block_or_link(span, quiet)
        later = "" if "\n" in piece else "".join(mark for mark in "*_~`" if mark in piece or mark in later)
        pieces.append(piece)
    return "".join(reversed(pieces))


def _slack_block_or_link(span: Span, quiet: bool) -> str:
    if span.kind == Kind.BLOCK:
        return f"```\n{re.sub('`(?=``)', f'`{_GAP}', html.escape(span.text, quote=False))}\n```"
    if span.kind == Kind.QUOTE:
        return "\n".join(f"> {line}" for line in _slack(span.children, quiet).split("\n"))
    address, label = html.escape(span.detail, quote=False), html.escape(plain(span.children), quote=False)
    # `<https://…|label>` is a link in Slack's own form already.
    return f"<{label}>" if label == address else f"<{address.replace('|', '%7C')}|{label}>"


def _gap_beside(neighbour: str) -> str:
    return "" if _SLACK_EDGE.match(neighbour) else _GAP


def _disarm_marks(text: str, open_marks: str, later: str) -> str:
    """Slack has no escapes, so each character that it would take for markup is set between gaps."""
    last = {mark: len(text) if mark in later else text.rfind(mark) for mark in "*_~`"}

    def disarmed(found: re.Match[str]) -> str:
        run, mark = found[0], found["mark"]
        if found["address"] or (found["emoji"] and not emoji_names.symbol_of(found["emoji"])):
            return run
        if not mark:  # the `>` of `>>> 1`, or the `:ab:` of `00:ab:12`
            return run + _GAP if found["emoji"] else _GAP + run
        before, after = text[found.start() - 1 : found.start()], text[found.end() : found.end() + 1]
        opens = run == mark and not before.isalnum() and not after.isspace() and last[mark] > found.end()
        closes = mark in open_marks and not (run == mark and before.isalnum() and after.isalnum())
        return f"{_GAP}{_GAP.join(run)}{_GAP}" if opens or closes or run.startswith("```") else run

    return _SLACK_READS.sub(disarmed, text)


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
_TELEGRAM_MENTION = re.compile(r"(?<![^\W_])@(?=\w)")


class Formatted(NamedTuple):
    """Plain text with its formatting beside it, so that no character of the text can be taken for markup."""

    text: str
    entities: list[dict[str, str | int]]


def to_telegram(markdown: str, *, quiet: bool, escaped: bool = False, formatted: bool = True) -> Formatted:
    """Unless it is `formatted`, there are no entities: links are written out, and struck words keep their marks."""
    pieces, entities = list[str](), list[dict[str, str | int]]()

    def write(text: str, at: int) -> int:
        pieces.append(text)
        return at + utf16_length(text)

    def walk(spans: Sequence[Span], at: int, *, in_link: bool) -> int:
        for span in spans:
            start, text, is_link = at, span.text, span.kind == Kind.LINK
            if quiet and span.kind == Kind.TEXT:
                text = _TELEGRAM_MENTION.sub(f"@{_GAP}", text)
            marks = "~~" if span.kind == Kind.STRUCK and not formatted else ""
            at = write(marks, walk(span.children, write(marks + text, at), in_link=in_link or is_link))
            is_mention = span.detail.startswith("tg://")
            if is_link and not (formatted and (_TELEGRAM_LINKS_TO.match(span.detail) or (is_mention and not quiet))):
                at = write("" if is_mention or plain(span.children) == span.detail else f" ({span.detail})", at)
            elif span.kind == Kind.CODE and in_link:
                continue  # one cannot hold the other, and the address matters more
            elif formatted and span.kind != Kind.TEXT and at > start:
                detail = {"url" if is_link else "language": span.detail} if span.detail else {}
                entities.append({"type": _TELEGRAM_TYPES[span.kind], "offset": start, "length": at - start, **detail})
        return at

    walk(parse(markdown, escaped=escaped), 0, in_link=False)
    return Formatted("".join(pieces), sorted(entities, key=lambda entity: entity["offset"]))


# Mattermost

_COMMONMARK = MarkdownIt("commonmark", {"html": False})
_CROWDS = {"all", "channel", "here"}
_MATTERMOST_MENTION = re.compile(
    r"""
    (?P<address>(?<![^\s(])https?://[a-z0-9-]+\.[a-z0-9.-]+/[\w/@.%?=#+~-]*)
  | (?:(?<![^\W_])@|&(?:\#0*64|\#x0*40|commat);)(?=[\w&\\.-])(?P<name>[\w.:-]*)(?=(?P<goes_on>[&\\])?)
    """,
    re.VERBOSE | re.IGNORECASE,
)


def mattermost_names(markdown: str) -> set[str]:
    """The names that this text would ping, each of which may be a user's or a group's."""
    return {_name(mention) for mention in _mattermost_mentions(markdown)} - {""}


def to_mattermost(markdown: str, *, users: Collection[str] = ()) -> str:
    """Disarm each mention that does not name one of `users`. Mattermost has no switch for them."""
    pieces, done = list[str](), 0
    for mention in _mattermost_mentions(markdown):
        if _name(mention) not in users:
            pieces += markdown[done : mention.start()], f"@{_GAP}"
            done = mention.start("name")
    return "".join(pieces) + markdown[done:]


def _name(mention: re.Match[str]) -> str:
    """Empty for one that cannot be a user's, or whose end is spelled with an entity or an escape."""
    name = mention["name"].rstrip(".:_-").lower()
    return "" if mention["goes_on"] or name in _CROWDS or not name.isascii() else name


def _mattermost_mentions(markdown: str) -> list[re.Match[str]]:
    """Those outside code and addresses, which ping nobody and must stay fit to copy."""
    mentions = list(_outside_addresses(markdown))
    if not mentions:
        return []
    # Number each one, and see which numbers a Markdown parser finds in plain text.
    numbered, done = list[str](), 0
    for number, mention in enumerate(mentions):
        numbered += markdown[done : mention.start("name")], f"\ue000{number}\ue000"
        done = mention.start("name")
    tokens = [
        child for block in _COMMONMARK.parse("".join(numbered) + markdown[done:]) for child in block.children or []
    ]
    text = " ".join(token.content for token in tokens if token.type in ("text", "image"))
    in_text = set(re.findall(r"\ue000(\d+)(?=\ue000)", text))
    return [mention for number, mention in enumerate(mentions) if str(number) in in_text]


def _outside_addresses(markdown: str) -> Iterator[re.Match[str]]:
    position = 0
    while found := _MATTERMOST_MENTION.search(markdown, position):
        position, before = found.end(), markdown[: found.start()]
        if not found["address"]:
            yield found
        elif before.count("[") > before.count("]") or before.rfind("[") > before.rfind("]"):
            position = found.start() + 1  # in a link's label, an address is ordinary text
