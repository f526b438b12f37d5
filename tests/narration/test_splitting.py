import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from narration.core import copies
from narration.core.calls import Posted
from narration.core.markup import escape
from narration.core.splitting import split, utf16_length

FOOTER = "-# 🛠️ 1 tool call · ⏱️ 3s"


def texts(text, limit, footer=""):
    return [part.text for part in split(text, limit, footer)]


@pytest.mark.parametrize(
    ("text", "limit", "parts"),
    [
        ("  Short.\n", 20, ["  Short."]),
        ("One two three.\n\nFour five\nsix", 26, ["One two three.", "Four five\nsix"]),
        ("One two three. Four five six", 24, ["One two three.", "Four five six"]),
        ("Now see [the long docs](http://a.b) ok", 32, ["Now see", "[the long docs](http://a.b) ok"]),
        ("```py\nif a:\n    b()\n    c()\n```", 26, ["```py\nif a:\n    b()\n```", "```py\n    c()\n```"]),
        ("|a|\n|-|\n|11|\n|22|\n|33|", 19, ["|a|\n|-|\n|11|\n|22|", "|a|\n|-|\n|33|"]),
        ("Some words\n|a|\n|-|\n|11|", 20, ["Some words", "|a|\n|-|\n|11|"]),
        ("> ```\n> one()\n> two()\n> ```", 22, ["> ```\n> one()\n> ```", "> ```\n> two()\n> ```"]),
        ("It is so if x > 5", 14, ["It is so if", "x > 5"]),
        ("a" * 25, 10, ["a" * 10, "a" * 10, "a" * 5]),
        ("ab👨‍👩‍👧👨‍👩‍👧", 12, ["ab👨‍👩‍👧", "👨‍👩‍👧"]),
    ],
)
def test_a_text_is_cut_where_it_reads_best(text, limit, parts):
    assert texts(text, limit) == parts


def test_the_receipt_stays_out_of_a_code_block_that_was_never_closed():
    assert texts("```\ncode", 100, FOOTER) == [f"```\ncode\n```\n{FOOTER}"]


PROSE = st.lists(st.sampled_from(["word", "😀", "é", " ", " ", "\n", "\n\n", ". ", "x" * 90, "**b c**"]), max_size=200)
DOCUMENTS = st.lists(st.tuples(PROSE.map("".join), st.booleans()), max_size=4).map(
    lambda blocks: "\n".join(f"```py\n{text}\n```" if code else text for text, code in blocks)
)


def letters(text):
    return re.sub(r"```(py)?|\s", "", text)


@given(DOCUMENTS.filter(letters), st.integers(80, 300))
def test_every_part_fits_and_renders_and_nothing_is_lost(text, limit):
    parts = texts(text, limit, FOOTER)
    assert all(0 < utf16_length(part) <= limit and part.count("```") % 2 == 0 for part in parts)
    assert [part.count(FOOTER) for part in parts] == [0] * (len(parts) - 1) + [1]
    assert letters("".join(parts).removesuffix(FOOTER)) == letters(text)


@given(DOCUMENTS.filter(letters), st.integers(80, 300))
def test_a_text_is_recognised_however_it_was_split(text, limit):
    posted = [Posted(str(n), part) for n, part in enumerate(["Something else.", *texts(text, limit, FOOTER)])]
    assert copies.find(text, posted).length == len(text)


@pytest.mark.parametrize(
    ("text", "shown", "found"),
    [
        ("Thanks, @sam. **Done**", "Thanks, <@123> **Done**", True),
        ("| a | b |\n|---|---|\n| 1 | 2 |", "```\n| a   | b   |\n| --- | --- |\n| 1   | 2   |\n```", True),
        ("---", "---", True),
        ("Yes, and more besides.", "Yes", False),
        ("# Plan\n- **one**, *two*\n- ~~three~~ `x`", "*Plan*\n• *one*, _two_\n• ~three~ `x`", True),
        ("Done :tada: at <https://a.b> ⚠", "Done 🎉 at https://a.b ⚠️", True),
        ("**注意：**请先备份", "*注意：*\u200b请先备份", True),
        ("The total is 41.", "The total is 42.", False),
    ],
)
def test_a_copy_may_differ_in_markup_but_not_in_words(text, shown, found):
    assert copies.find(text, [Posted("1", shown)]) == ((len(text), ["1"]) if found else (0, []))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Balance: -500", "Balance: 500"),
        ("-500", "- 500"),
        ("x > 5", "x < 5"),
        ("About ~5", "About 5"),
        ("2*3", "23"),
        ("1 23", "12 3"),
        ("At 1:30", "At 130"),
        ("Use C#", "Use C"),
        ("a || b", "a | b"),
        ("rm *.log", "rm .log"),
        ("Set user_id", "Set userid"),
        ("Pass --force", "Pass force"),
        (r"C:\a\b", "C:ab"),
        ("Ask @sam", "Ask @kim"),
        ("Ask <@1>", "Ask <@2>"),
        ("Mail a@b.c", "Mail a@d.e"),
        ("It is ~~500~~", "It is 500"),
        ("The build took ⏱️ 5s", "The tests took ⏱️ 9s"),
        ("```diff\n- a\n```", "```diff\na\n```"),
        ("The balance of the account is 500", "The balance of the account is 50"),
        ("The balance of the account is 5.5", "The balance of the account is 5"),
    ],
)
def test_texts_that_differ_in_meaning_are_no_copies(one, other):
    for text, shown in (one, other), (other, one):
        assert copies.find(text, [Posted("1", shown)]) == (0, [])
        assert copies.of_own_send(text, "nonce", [Posted("1", shown)]) == []


def test_the_first_parts_of_a_text_are_found_though_they_repeat_a_header():
    text = "| Host | State |\n|---|---|\n" + "\n".join(f"| host-{n} | -{n} |" for n in range(20))
    parts = split(text, 120)
    posted = [Posted(str(n), part.text) for n, part in enumerate(parts)]
    assert copies.find(text, posted).length == len(text)
    assert copies.find(text, posted[:2]) == (parts[1].end - 1, ["0", "1"])


@pytest.mark.parametrize(
    ("text", "escaped"),
    [
        ("snake_case, 2 - 1 < 3 [ok]", "snake_case, 2 - 1 < 3 [ok]"),
        ("# Big\n  > quote\n-# small", "\\# Big\n\\> quote\n\\-# small"),
        ("_a_ `b` ||c|| <@&1> <!here>", "\\_a\\_ \\`b\\` \\|\\|c\\|\\| \\<@&1> \\<!here>"),
    ],
)
def test_outside_text_stays_text(text, escaped):
    assert escape(text) == escaped
