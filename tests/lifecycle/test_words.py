import pytest
from hypothesis import given
from hypothesis import strategies as st

from lifecycle.core import words


def finds(query, text):
    terms = words.terms(query)
    return bool(terms) and all(any(term.pattern in entry for entry in words.entries(text)) for term in terms)


@pytest.mark.parametrize(
    ("query", "text", "is_found"),
    [
        ("ПОЧЕМУ", "почему нет", True),
        ("οδος", "ΟΔΌΣ", True),
        ("STRASSE", "Straße", True),
        ("istanbul ışık", "İSTANBUL IŞIK", True),
        ("zoe", "Zoe\u0308’s", True),
        ("lodz soren", "Łódź, Søren", True),
        ("שלום", "שָׁלוֹם", True),
        ("الرحمن احمد", "الرَّحْمَٰنِ أحـــمد", True),
        ("can't", "I can’t", True),
        ("can’t", "I canʼt", True),
        ("été", "l'été", True),
        ("back", "the backup", True),
        ('"back"', "the backup", False),
        ('"log in"', "Log in, please", True),
        ("“log in”", "in the log", False),
        ('"log in', "log in", True),
        ("東京", "明日は東京タワーへ", True),
        ("京東", "明日は東京タワーへ", False),
        ("ﾀﾜｰ", "明日は東京タワーへ", True),
        ("서울", "서울에서", True),
        ("ภาษา", "พูดภาษาไทย", True),
        ("किताब", "यह किताब है", True),
        ("ताब", "यह किताब है", False),
        ("notes.md", "read /srv/notes.md", True),
        ("🚀", "ship it🚀", True),
        ("?!", "what?!", False),
    ],
)
def test_what_a_query_finds(query, text, is_found):
    assert finds(query, text) == is_found


def test_a_phrase_is_found_across_two_entries():
    text = "word " * (words.WORDS_IN_ENTRY - 1) + "left right" + " word" * 100
    assert finds('"left right"', text)


@given(st.text())
def test_a_word_needs_no_quoting_in_either_database(text):
    for word in words.split(text):
        assert word in "%$" or all(character.isalnum() for character in word if character.isascii())
