"""Judges how much a value looks like a secret, whatever its label."""

import re
from enum import IntEnum

from lifecycle.core.redaction import words

MASK = "[redacted]"
LONGEST_JUDGED = 120

Span = tuple[int, int]


class Look(IntEnum):
    """In rising order of suspicion."""

    ORDINARY = 0  # a placeholder, a reference, a path or a quantity
    WORD = 1  # swordfish
    MIXED = 2  # hunter2, p@ssword, 123456
    RANDOM = 3  # Zx9Cv8Bn7Mm6


_SECRET_WORD = r"(?:pass(?:word|wd|phrase)?|pwd?|token|secret|key|credentials?)"
_PLACEHOLDER = re.compile(
    rf"""
      [\W_]*
    | (?:[a-z\d]{{1,8}}[-_]){{0,3}} (?:x{{3,}}+|\*{{3,}}+|•+|\.{{3}}|…) [-_x*•.]*+ \w{{0,4}}   # sk-xxxx
    | \w{{1,8}} (?:\.{{3}}|…|\*{{4,}}+) \w{{0,4}}                                            # AKIA...7Q
    | <.*>\]? | \[.*\] | \(.*\) | \{{.*\}}
    | .* (?:\$\{{|\$\(|\{{\{{|\#\{{|\{{[a-z_.]*\}}|%\(\w+\)s) .*                             # a template
    | (?:[a-z]+[-_ ])? (?:your|insert|enter|paste|replace|example|placeholder) (?:[-_ ]?[a-z]+)?+ (?:[-_ ][a-z]+)*+
    | [a-z_ -]+ [-_ ]here | (?:my|the|some)[-_ ](?:[a-z]+[-_ ])?{_SECRET_WORD}
    """,
    re.VERBOSE | re.IGNORECASE,
)
_REFERENCE = re.compile(
    r"""
      \$(?:[A-Z_][A-Z\d_]*|[A-Za-z_]+\d?|\d)(?:(?:->|[.:])\w+)* | %\w+%   # a variable
    | [A-Z][A-Z\d]*(?:_[A-Z]+\d?)+                                       # a constant
    | (?:%[-\d.]*[a-z]\W*)+ | \\[a-z] | .*\\x[\da-f]{2}.*                # a format or an escape
    | (?:env|file|vault|arn|secret|keychain):.* | [a-z][a-z\d+]*://.*    # where the secret is kept
    """,
    re.VERBOSE,
)
_PATH = re.compile(
    r"""
      (?:~|\.\.?|[A-Z]:)? [/\\] [\w./\\ -]*
    | [\w./-]+ \.(?:txt|pem|key|json|ya?ml|env|py|[jt]s|md|html|conf|c|h|gpg) (?::\d+)?
    """,
    re.VERBOSE,
)
_QUANTITY = re.compile(
    r"""
      [-+~<>≥≤]?=?\d{1,3}(?:[,_]\d{3})*(?:\.\d+)*[+%]? | \d{1,4}-\d{1,3} | 0x[\dA-Fa-f]{1,8}[LUlu]* | \#\d+
    | \d{1,4}-?(?:[kKMsmhd]|ms|th|(?:bit|byte|char|character|digit|letter|word|day|hour|minute)s?)(?:-[a-z]+)?
    | \d{4}-\d\d-\d\d(?:T[\d:.+Z-]+)? | \d\d?[/.:]\d\d?(?:[/.:]\d{2,4})?   # a date or a time
    """,
    re.VERBOSE,
)
_WORDS = re.compile(r"[^\W\d]+(?:[-'’./ ][^\W\d]+)*")
_RUN = re.compile(r"[A-Za-z\d]+")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_DIGITS = re.compile(r"\d+")
_PRONOUNCEABLE = re.compile(r"(?=.*[aeiouy])(?!.*[^aeiouy]{5})(?!.*q[^ul]).{3,19}", re.IGNORECASE)
_NAMES_A_SECRET = re.compile(rf"(?!(?<=mon|don|tur|hoc|mic)key){_SECRET_WORD}", re.IGNORECASE)


def look(value: str) -> Look:
    """Rate a value by its characters alone."""
    value = value[:LONGEST_JUDGED]
    if is_placeholder(value) or _QUANTITY.fullmatch(value) or words.is_technical(value):
        return Look.ORDINARY
    if _PATH.fullmatch(value) and not _has_mixed_case_and_digits(value):
        return Look.ORDINARY
    if is_random(value):
        return Look.RANDOM
    if _PATH.fullmatch(value) or len(value) < 3:
        return Look.ORDINARY
    return Look.WORD if _WORDS.fullmatch(value.rstrip("!?")) else Look.MIXED


def is_placeholder(value: str) -> bool:
    """Whether this stands for a value that is kept elsewhere, or for none."""
    value = value[:LONGEST_JUDGED]
    return value.lower() in words.NO_VALUE or bool(_PLACEHOLDER.fullmatch(value) or _REFERENCE.fullmatch(value))


def is_random(value: str) -> bool:
    """Whether a machine seems to have chosen these characters: too few of them form words."""
    runs = _RUN.findall(value, 0, LONGEST_JUDGED)
    length = sum(map(len, runs))
    if length < 10:
        return False
    if "".join(runs).isdigit():
        return length >= 16
    if sum(len(_DIGITS.findall(run)) for run in runs if not run.isdigit()) >= 3:
        return True
    return sum(map(_characters_in_words, runs)) < 0.6 * length


def names_a_secret(value: str) -> bool:
    """Whether this has a word such as "password" in it, as the name of a variable that holds one does."""
    return bool(_NAMES_A_SECRET.search(value))


def has_letter_and_digit(value: str) -> bool:
    return any(map(str.isdigit, value)) and any(map(str.isalpha, value))


def _has_mixed_case_and_digits(value: str) -> bool:
    return value != value.lower() and value != value.upper() and any(map(str.isdigit, value))


def _characters_in_words(run: str) -> int:
    pieces = _PIECE.findall(run)
    if len(run) <= 4 and len(pieces) <= 1:  # an abbreviation or a small number
        return len(run)
    return sum(len(piece) for piece in pieces if _PRONOUNCEABLE.fullmatch(piece))
