"""Markdown in each platform's own markup."""

import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from narration.core import emoji_names, markup
from narration.platforms.markdown.mattermost import to_mattermost
from narration.platforms.markdown.slack import from_slack, to_slack
from narration.platforms.markdown.telegram import to_telegram

GAP = "\u200b"
PIECES = [*"*_~`[]()<>&\\#|@ \n!:a🙂", "**", "```", "<!channel>", "<@U12>", "@all", "https://a.b", "&#64;", "> "]
texts = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


@pytest.mark.parametrize(
    ("markdown", "mrkdwn"),
    [
        ("**bold**, *leaning*, ~~gone~~, `a<b`", "*bold*, _leaning_, ~gone~, `a&lt;b`"),
        ("## A **plan**\n# Steps\n- one\n  - two", "A *plan*\n*Steps*\n- one\n  - two"),
        ("[the docs](https://a.b/?x=1&y=2)", "<https://a.b/?x=1&amp;y=2|the docs>"),
        ("<https://a.b> <https://a.b|docs>", "<https://a.b> <https://a.b|docs>"),
        ("[file](src/a.py) <std::map> <a@b.c>", "[file](src/a.py) &lt;std::map&gt; &lt;a@b.c&gt;"),
        ("Run:\n```sh\nls *a* <@U12>\n```\nDone", "Run:\n```\nls *a* &lt;@U12&gt;\n```\nDone"),
        ("1. Run\n   ```\n   ls\n   ```", "1. Run\n```\nls\n```"),
        ("> one\n> **two**\n>>> 1", f"> one\n> *two*\n{GAP}&gt;&gt;&gt; 1"),
        ("| a |\n|---|\n| 1 |", "```\n| a |\n|---|\n| 1 |\n```"),
        ("<@U12> <#C12|ops> <!here> <!subteam^S1>", "<@U12> <#C12|ops> &lt;!here&gt; &lt;!subteam^S1&gt;"),
        ("*.py and **bold**", f"{GAP}*{GAP}.py and *bold*"),
        ("**注意：**请先运行`ls`", f"*注意：*{GAP}请先运行{GAP}`ls`"),
        ("https://a.b/?tag=_new_ **https://a.b/_x_/y**", "https://a.b/?tag=_new_ *https://a.b/_x_/y*"),
        ("| **a** | `b|c` |\n|---|---|", "```\n| a     | b|c   |\n|---|---|\n```"),
        ("| [a](https://a.b) |\n|---|", "| <https://a.b|a> |\n|---|"),
        ("- ```sh\n  ls *a*\n  ```\n> ```\n> rm _b_\n> ```", "-\n```\nls *a*\n```\n```\nrm _b_\n```"),
        ("00:ab:12 at 10:30:15", f"00:{GAP}ab:12 at 10:30:15"),
        ("make \\\n  all", "make \\\n  all"),
    ],
)
def test_slack(markdown, mrkdwn):
    assert to_slack(markdown, quiet=False) == mrkdwn


def test_slack_history_reads_as_the_markdown_that_was_sent():
    stored = "<https://a.b/?x&amp;y|docs> <https://a.b> <http://a.b|a.b> &lt;b&gt;"
    assert from_slack(stored) == "[docs](https://a.b/?x&y) https://a.b a.b <b>"
    assert from_slack("<https://a.b/docs|docs>") == "[docs](https://a.b/docs)"


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        (":star-struck: :large_green_circle: :flag-de: :man-shrugging:", "🤩 🟢 🇩🇪 🤷‍♂️"),
        (":+1::skin-tone-4: :handshake::skin-tone-2-6:", "👍🏽 🫱🏻‍🫲🏿"),
        (":shovel: :flag-sark:", "🪏 🇨🇶"),
        ("10:30:tada: :our-logo:", "10:30🎉 :our-logo:"),
    ],
)
def test_slacks_emoji_names_are_read_back(stored, typed):
    assert from_slack(stored) == typed


@pytest.mark.parametrize(
    ("markdown", "text", "entities"),
    [
        ("🙂 **a *b*** <b>", "🙂 a b <b>", [("bold", 3, 3), ("italic", 5, 1)]),
        ("```python\nx = 1\n```\n> q", "x = 1\nq", [("pre", 0, 5, "python"), ("blockquote", 6, 1)]),
        ("[a](https://a.b) [b](http://localhost/x)", "a b (http://localhost/x)", [("text_link", 0, 1, "https://a.b")]),
        ("[`a`](https://a.b/_(x)_?q=é)", "a", [("text_link", 0, 1, "https://a.b/_(x)_?q=é")]),
        ("[Asker](tg://user?id=7)", "Asker", [("text_link", 0, 5, "tg://user?id=7")]),
    ],
)
def test_telegram(markdown, text, entities):
    formatted = to_telegram(markdown, quiet=False)
    assert (formatted.text, [tuple(entity.values()) for entity in formatted.entities]) == (text, entities)


def test_telegrams_plain_form_keeps_addresses_and_what_was_struck():
    plain = to_telegram("**See** [this](https://a.b), ~~not that~~", quiet=False, formatted=False)
    assert plain == ("See this (https://a.b), ~~not that~~", [])


def test_a_quiet_telegram_message_names_nobody():
    assert to_telegram("[A](tg://user?id=7) @asker a@b.c", quiet=True) == (f"A @{GAP}asker a@b.c", [])


@pytest.mark.parametrize(
    ("markdown", "sent"),
    [
        ("@ALL, _@here_ @channel. @allen a@all.b", f"@{GAP}ALL, _@{GAP}here_ @{GAP}channel. @allen a@all.b"),
        ("@devs, @Allen. @allen-team", f"@{GAP}devs, @Allen. @{GAP}allen-team"),
        (r"@allen\-team @allen&#45;team @&#100;evs", rf"@{GAP}allen\-team @{GAP}allen&#45;team @{GAP}&#100;evs"),
        ("`@devs` @devs ![@devs](https://a.b/@c)", f"`@devs` @{GAP}devs ![@{GAP}devs](https://a.b/@c)"),
        ("https://a.b/@devs [see https://a.b/@devs](x)", f"https://a.b/@devs [see https://a.b/@{GAP}devs](x)"),
        ("\\@all &#64;here", f"\\@{GAP}all @{GAP}here"),
        ("`@all`\n\n```\n@here\n```", "`@all`\n\n```\n@here\n```"),
    ],
)
def test_mattermost(markdown, sent):
    assert to_mattermost(markdown, users={"allen"}) == sent


@pytest.mark.parametrize(
    ("symbol", "name"), [("⚠️", "warning"), ("👍🏽", "+1"), ("🟢", "large_green_circle"), (":our-logo:", "our-logo")]
)
def test_emoji_names(symbol, name):
    assert emoji_names.name_of(symbol) == name


@given(texts)
def test_no_text_pings_a_slack_crowd_or_breaks_a_telegram_entity(text):
    assert "<!" not in to_slack(text, quiet=False) and "<@" not in to_slack(text, quiet=True)
    plain, entities = to_telegram(text, quiet=False)
    assert all(0 < entity["length"] <= len(plain.encode("utf-16-le")) // 2 - entity["offset"] for entity in entities)
    assert plain.strip() or not text.strip()
    assert plain.count("🙂") == text.count("🙂") or "](" in text


@given(texts)
def test_escaped_text_reads_as_it_was_written(text):
    def seen(shown):
        return re.sub(r"(?m)^ +", "", shown.replace(GAP, ""))

    assert seen(to_telegram(markup.escape(text), quiet=True, escaped=True).text) == seen(text)
    assert seen(html.unescape(to_slack(markup.escape(text), quiet=True, escaped=True))) == seen(text)


def test_deep_nesting_is_left_as_text():
    text = "*a " * 600 + "b" + " c*" * 600
    assert to_slack(text, quiet=False).count("a") == to_telegram(text, quiet=False).text.count("a") == 600
