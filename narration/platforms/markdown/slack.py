"""Slack's own markup, mrkdwn."""

import html
import re
from collections.abc import Sequence

from narration.core import emoji_names
from narration.platforms.markdown import GAP
from narration.platforms.markdown.spans import ADDRESS, Kind, Span, parse, plain

_MARKS = {Kind.BOLD: "*", Kind.ITALIC: "_", Kind.STRUCK: "~", Kind.CODE: "`"}
_READS = re.compile(
    rf"""
    (?P<address>{ADDRESS})              # which it links before it looks for marks
  | (?P<mark>[*_~`])(?P=mark)*
  | ^&gt;
  | (?<=[A-Za-z0-9])(?=(?P<emoji>{emoji_names.NAME})):
    """,
    re.VERBOSE | re.MULTILINE,
)
_EDGE = re.compile(r"[\s!-/:-@\[-`{-~]|$")  # what it must find outside a mark
_NAMED = re.compile(r"&lt;((?:@[UW]|#[CG])[A-Z0-9]{2,20}(?:\|[\w.-]{0,80})?)&gt;")
_LINK = re.compile(r"<((?:https?://|mailto:|tel:)([^<>|]*))(?:\|([^<>]*))?>")


def to_slack(markdown: str, *, quiet: bool, escaped: bool = False) -> str:
    return _write(parse(markdown, escaped=escaped), quiet)


def from_slack(mrkdwn: str) -> str:
    """Near enough to the Markdown that it came from for `copies` to compare them."""

    def link(found: re.Match[str]) -> str:
        address, label = found[1], found[3] or found[1]
        return label if label in (address, found[2]) else f"[{label}]({address})"  # Slack links bare addresses itself

    return emoji_names.with_symbols(html.unescape(_LINK.sub(link, mrkdwn)))


def _write(spans: Sequence[Span], quiet: bool, open_marks: str = "", later: str = "") -> str:
    """`open_marks` are those of the phrases around these spans, and `later` has the marks that follow on their line."""
    pieces = list[str]()
    for index in reversed(range(len(spans))):
        span = spans[index]
        if span.kind == Kind.TEXT or (span.kind == Kind.CODE and "`" in span.text):
            piece = _disarm_marks(html.escape(span.text, quote=False), open_marks, later)
            piece = piece if quiet else _NAMED.sub(r"<\1>", piece)
        elif mark := _MARKS.get(span.kind):
            inner = html.escape(span.text, quote=False) or _write(span.children, quiet, open_marks + mark, later)
            before, after = plain(spans[index - 1 : index])[-1:], plain(spans[index + 1 : index + 2])[:1]
            piece = f"{_gap_beside(before)}{mark}{inner}{mark}{_gap_beside(after)}"
        else:
            piece = _block_or_link(span, quiet)
        later = "" if "\n" in piece else "".join(mark for mark in "*_~`" if mark in piece or mark in later)
        pieces.append(piece)
    return "".join(reversed(pieces))


def _block_or_link(span: Span, quiet: bool) -> str:
    if span.kind == Kind.BLOCK:
        return f"```\n{re.sub('`(?=``)', f'`{GAP}', html.escape(span.text, quote=False))}\n```"
    if span.kind == Kind.QUOTE:
        return "\n".join(f"> {line}" for line in _write(span.children, quiet).split("\n"))
    address, label = html.escape(span.detail, quote=False), html.escape(plain(span.children), quote=False)
    # `<https://…|label>` is a link in Slack's own form already.
    return f"<{label}>" if label == address else f"<{address.replace('|', '%7C')}|{label}>"


def _gap_beside(neighbour: str) -> str:
    return "" if _EDGE.match(neighbour) else GAP


def _disarm_marks(text: str, open_marks: str, later: str) -> str:
    """Slack has no escapes, so each character that it would take for markup is set between gaps."""
    last = {mark: len(text) if mark in later else text.rfind(mark) for mark in "*_~`"}

    def disarmed(found: re.Match[str]) -> str:
        run, mark = found[0], found["mark"]
        if found["address"] or (found["emoji"] and not emoji_names.symbol_of(found["emoji"])):
            return run
        if not mark:  # the `>` of `>>> 1`, or the `:ab:` of `00:ab:12`
            return run + GAP if found["emoji"] else GAP + run
        before, after = text[found.start() - 1 : found.start()], text[found.end() : found.end() + 1]
        opens = run == mark and not before.isalnum() and not after.isspace() and last[mark] > found.end()
        closes = mark in open_marks and not (run == mark and before.isalnum() and after.isalnum())
        return f"{GAP}{GAP.join(run)}{GAP}" if opens or closes or run.startswith("```") else run

    return _READS.sub(disarmed, text)
