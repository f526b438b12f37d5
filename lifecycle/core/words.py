"""Cuts texts and queries into the words that search compares, so that both databases find the same.

Case, accents and punctuation are dropped. In a script that has no spaces, each character counts as a word, and a
query finds those characters in a row. Stored words are made here too, so a change needs a migration that remakes them.
"""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

LONGEST_WORD = 64
LONGEST_PHRASE = 32
MOST_TERMS = 8
# Postgres indexes at most a megabyte of words from one row.
WORDS_IN_ENTRY = 2000

# Combining accents, the vowel marks of Hebrew and Arabic, and the line that stretches an Arabic word.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u0670]")
_STROKES = str.maketrans("łøđħ", "lodh")  # Unicode does not split these into a letter and an accent
_UNSPACED = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "BOPOMOFO", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR")
_APOSTROPHES = "ʹʻʼʽ"  # those that Unicode counts as letters
_TERM = re.compile(r'["“”„«»「」]([^"“”„«»「」]*)["“”„«»「」]?|([^\s"“”„«»「」]+)')


@dataclass(frozen=True, slots=True)
class Term:
    """Words that must follow each other. Unless they were quoted, the last may be the start of a longer one."""

    words: tuple[str, ...]
    is_prefix: bool

    @property
    def pattern(self) -> str:
        """What an entry contains if it has this term."""
        return f" {' '.join(self.words)}{'' if self.is_prefix else ' '}"


def split(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text)
    folded = text.translate({ord(character): _fold(character) for character in set(text)})
    return [word[:LONGEST_WORD] for word in folded.split()]


def entries(text: str) -> list[str]:
    """A text's words as they are stored, with a space on both sides of each. A long text's entries overlap."""
    words = split(text)
    starts = range(0, len(words), WORDS_IN_ENTRY)
    return [f" {' '.join(words[start : start + WORDS_IN_ENTRY + LONGEST_PHRASE])} " for start in starts]


def terms(query: str) -> list[Term]:
    found = (Term(tuple(split(quoted or bare)[:LONGEST_PHRASE]), bool(bare)) for quoted, bare in _TERM.findall(query))
    return [term for term in dict.fromkeys(found) if term.words][:MOST_TERMS]


@lru_cache(maxsize=10_000)
def _fold(character: str) -> str:
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if character == "\u200b" or character in _APOSTROPHES:
        return " "
    if category == "Cf" or name.startswith("VARIATION SELECTOR"):
        return ""
    if category in ("So", "Sc") or character == "%":
        return f" {character} "
    if category[0] not in "LMN":
        return " "
    if name.startswith(_UNSPACED):
        return f" {character} "
    plain = _ACCENTS.sub("", unicodedata.normalize("NFD", character.upper().casefold()))  # upper makes ı an i
    return unicodedata.normalize("NFC", plain).translate(_STROKES)
