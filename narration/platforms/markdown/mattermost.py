"""Mattermost takes Markdown as it is, apart from its mentions."""

import re
from collections.abc import Collection, Iterator

from markdown_it import MarkdownIt

from narration.platforms.markdown import GAP

_COMMONMARK = MarkdownIt("commonmark", {"html": False})
_CROWDS = {"all", "channel", "here"}
_MENTION = re.compile(
    r"""
    (?P<address>(?<![^\s(])https?://[a-z0-9-]+\.[a-z0-9.-]+/[\w/@.%?=#+~-]*)
  | (?:(?<![^\W_])@|&(?:\#0*64|\#x0*40|commat);)(?=[\w&\\.-])(?P<name>[\w.:-]*)(?=(?P<goes_on>[&\\])?)
    """,
    re.VERBOSE | re.IGNORECASE,
)


def mattermost_names(markdown: str) -> set[str]:
    """The names that this text would ping, each of which may be a user's or a group's."""
    return {_name(mention) for mention in _mentions(markdown)} - {""}


def to_mattermost(markdown: str, *, users: Collection[str] = ()) -> str:
    """Disarm each mention that does not name one of `users`. Mattermost has no switch for them."""
    pieces, done = list[str](), 0
    for mention in _mentions(markdown):
        if _name(mention) not in users:
            pieces += markdown[done : mention.start()], f"@{GAP}"
            done = mention.start("name")
    return "".join(pieces) + markdown[done:]


def _name(mention: re.Match[str]) -> str:
    """Empty for one that cannot be a user's, or whose end is spelled with an entity or an escape."""
    name = mention["name"].rstrip(".:_-").lower()
    return "" if mention["goes_on"] or name in _CROWDS or not name.isascii() else name


def _mentions(markdown: str) -> list[re.Match[str]]:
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
    while found := _MENTION.search(markdown, position):
        position = found.end()
        if not found["address"]:
            yield found
            continue
        before = markdown[: found.start()]
        if before.count("[") > before.count("]") or before.rfind("[") > before.rfind("]"):
            position = found.start() + 1  # in a link's label, an address is ordinary text
