"""Decides whether a value is a secret, from its look, its label and the way in which the two are joined."""

import re
from enum import Enum, auto

from lifecycle.core.redaction import words
from lifecycle.core.redaction.labels import Kind
from lifecycle.core.redaction.reading import UNSPACED, Value
from lifecycle.core.redaction.values import Look, has_letter_and_digit, is_random, look, names_a_secret


class Link(Enum):
    """How a value is joined to its label."""

    SETTING = auto()  # PASSWORD=x, --password=x, ?password=x, <password>x
    ASSIGNMENT = auto()  # password = x, which may be code
    FIELD = auto()  # Password: x, | password | x |
    SENTENCE = auto()  # the password is x
    LOOSE = auto()  # password x, or x on the next line


_CALL = re.compile(
    r"""[-+*&!@$(\[{]{0,3} (?P<name> [A-Za-z_][\w$]*+ (?:(?:\??\.|->|::)[A-Za-z_#][\w$]*+)*+ ) (?:!|\?\.?|->)?
        (?: [(\[{<] (?: \s*$ | ["'({\[] | [^)\]}>]*+(?:[)\]}>](?![A-Za-z\d])|(?<=,)$) | \w+(?:[(\[]|,\s) )
          | (?<=\bf)["'] )
    """,
    re.VERBOSE,
)
_ATTRIBUTE = re.compile(r"[-+*&!@$]{0,2}[A-Za-z_]\w*+(?:(?:\??\.|->|::)[A-Za-z_#]\w*+)+[!?]?")
_SYNTAX = re.compile(
    r"""
      [*&!@:?\\.<\#/-]{1,2}[A-Za-z_][A-Za-z_-]*+>?     # *args, &token, :password, --verbose
    | [(\[{<].* | \d\*[<a-z(].* | (?:qr|m|s)?/[\^\[(].*  # a collection, a grammar's rule, a regular expression
    | [A-Za-z_.]*+[)\]}]++[.:\[(].*                     # the last argument, as in `f(token=name).first()`
    | [A-Za-z_]++(?:\|[A-Za-z_]++)+ | (?i:string|str|int)[?!] | \w++=\w*[A-Za-z]\w*
    """,
    re.VERBOSE,
)
_TYPE = re.compile(r"(?:[A-Z]{1,4}+[a-z]{0,12}+\d{0,5}+){1,4}?(?:Token|Key|Credentials?)")  # OAuth2Token
_VARIABLE = re.compile(r"[A-Za-z]*+_[A-Za-z_]*+|[A-Z]?[a-z]++(?:[A-Z]++[a-z]*+)+")
_CLAUSE_END = re.compile(
    rf"[*_]*+(?:\s*$|[.,;!](?:\s|$)|\s*[|│{UNSPACED}]|\s+(?:[#(/—-]|[^\x00-\u2000]|(?:and|but|btw)\b|\w+[:=]))"
)
_MORE_CODE = re.compile(
    r"""\s* (?: [)\]}] | [,;]\s*$ | ,\s*\w+\s*(?:[=)]|$) | ,\s*["']\w+["']: | [+*%&?=]+\s | \|\| | (?:if|or|as)\b )""",
    re.VERBOSE,
)


def is_secret(value: Value, kind: Kind, link: Link, name: str = "") -> bool:
    """Judge a value, given its label's kind and the label as it was written."""
    seen = look(value.text)
    if seen is Look.ORDINARY or _is_code(value, link):
        return False
    if " " in value.text:
        return _is_secret_phrase(value.text, kind, link)
    if seen is Look.RANDOM:
        return link is not Link.LOOSE or has_letter_and_digit(value.text) or value.text.isalpha()
    if kind is Kind.VAGUE:
        return link is Link.SETTING and name.endswith("_KEY") and seen is Look.MIXED and len(value.text) >= 6
    if seen is Look.MIXED:
        return _is_secret_mixture(value, kind, link)
    return _is_secret_word(value, kind, link, name)


def _is_code(value: Value, link: Link) -> bool:
    if value.is_string:
        return False
    text = value.text
    if _TYPE.fullmatch(text):
        return True
    if call := _CALL.match(text + value.after):
        return not _is_key(call["name"])
    if not _ATTRIBUTE.fullmatch(text):
        return bool(_SYNTAX.fullmatch(text)) and not _is_key(text)
    if link is Link.ASSIGNMENT or names_a_secret(text):
        return not _is_key(text)
    return not has_letter_and_digit(text) and not is_random(text)


def _is_key(text: str) -> bool:
    """Whether this is too random to be a name in code, such as `httpx2.Auth`."""
    numbers = len(re.findall(r"\d+", text))
    return has_letter_and_digit(text) and is_random(text) and (numbers > 1 or len(text) >= 16)


def _is_secret_phrase(text: str, kind: Kind, link: Link) -> bool:
    """Tell a passphrase from a message such as "This field is required"."""
    parts = text.split()
    if link is Link.LOOSE or kind is Kind.VAGUE:
        return False
    if any(look(part) is Look.RANDOM and has_letter_and_digit(part) and "(" not in part for part in parts):
        return True
    if kind is not Kind.PASSWORD or text.endswith((".", ":", " ")):
        return False
    if text[0].isupper() and (names_a_secret(text) or not text.isascii()):
        return False
    return sum(map(words.is_common, parts)) <= len(parts) / 2


def _is_secret_mixture(value: Value, kind: Kind, link: Link) -> bool:
    text = value.text
    if text.isdigit():
        if kind is not Kind.PASSWORD:
            return len(text) >= 8 and link is not Link.LOOSE
        return len(text) >= 6 or value.is_string or link not in (Link.ASSIGNMENT, Link.LOOSE)
    if link is Link.ASSIGNMENT and not value.quote and text.isidentifier():
        digits = sum(map(str.isdigit, text))
        if digits == 1 and (names_a_secret(text) or words.is_common(text[:-1])):  # password2, arg1
            return False
        if digits < 3 and kind is Kind.TOKEN:
            return False
    if link is Link.LOOSE:
        if names_a_secret(text) and text.rstrip("*")[:-1].isalpha():  # a form's field, such as password2
            return False
        return kind is Kind.PASSWORD and len(text) >= 6 and has_letter_and_digit(text)
    if kind is Kind.TOKEN and link is not Link.SETTING:
        return len(text) >= 6 and has_letter_and_digit(text)
    return len(text) >= 4


def _is_secret_word(value: Value, kind: Kind, link: Link, name: str) -> bool:
    word = value.text.rstrip("!?")
    if link is Link.LOOSE or word.lower() == name.lower().lstrip("-"):
        return False
    if link is Link.SETTING:
        return value.is_string or not (_VARIABLE.fullmatch(word) and _MORE_CODE.match(value.after))
    if kind is Kind.TOKEN or (kind is Kind.KEY and link is Link.SENTENCE):
        return False
    if value.is_string:
        is_name = word.istitle() or "_" in word or (kind is Kind.KEY and word.endswith(("-key", "-token")))
        return not (is_name and names_a_secret(word))  # a caption, a field's name or a placeholder
    if words.is_common(word) or not word.isascii() or _is_variable(word, link):
        return False
    if link is Link.ASSIGNMENT:
        if name.lower().endswith(("token", "key")):  # no issuer hands out a plain word
            return False
        return not (names_a_secret(word) or name.startswith(("self.", "this.")) or _MORE_CODE.match(value.after))
    if link is Link.FIELD and _MORE_CODE.match(value.after):
        return False
    return bool(value.quote or _CLAUSE_END.match(value.after))


def _is_variable(word: str, link: Link) -> bool:
    """Whether this is the name of a variable or a type."""
    if word.istitle() and names_a_secret(word):
        return True
    if not _VARIABLE.fullmatch(word):
        return False
    if link is Link.SENTENCE:
        return names_a_secret(word)
    return link is Link.ASSIGNMENT or words.has_common_part(word)
