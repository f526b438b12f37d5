"""Finds the secrets that stand beside a label, in prose, Markdown, files and commands."""

import re
from collections.abc import Iterator

from lifecycle.core.redaction.judging import Link, is_secret
from lifecycle.core.redaction.labels import Kind, Label
from lifecycle.core.redaction.reading import UNSPACED, Value, read_phrase, read_value, whole
from lifecycle.core.redaction.values import MASK, Span, has_letter_and_digit


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.VERBOSE | re.IGNORECASE)


# The parts of what joins a label to its value.
_GAP = r"[^\S\n]{0,40}+"
_CLOSERS = re.compile(r"""(?:(?!'s )\\?["'`*_\]」】”]|</\w{1,8}>){0,6}+""")  # the label's own quotes and markup
_MARKUP = r"(?:(?:\*{1,3}|_{1,2}|`)(?=\s)|\*\*(?![^*\s]{0,200}+\*\*)|</\w{1,8}>)?+"  # that closes after the colon
_ASIDE = rf"(?:{_GAP}[(（][^()（）\n]{{1,40}}+[)）][*_]{{0,2}}+)?+"
_OWNER = r"(?:[ ](?:for|of|on|to|für|pour|para|de|del|du|do|da|для|от)(?:[ ][^\s:=,;]{1,40}+){1,5}?)??"
_IS = r"(?:[ ](?:is|was|will[ ]be|should[ ]be)(?:[ ](?:now|still|just))?+|(?<=[a-z])['’]s)"
_BECOMES = r"(?:[ ](?:is|was|has[ ]been))?+[ ](?:set|reset|changed|updated|rotated)[ ]to"
_IS_TRANSLATED = r"[ ](?:ist|lautet|est|es|é|è|är|er|je|là|adalah|это|هي|هو)"
_IS_UNSPACED = r"(?:[已就]?(?:设置|設置|重置|修改|更改|改|设)?[是为為成]|[はがを]|[은는이가]|คือ)"
_ANNOTATION = r"(?::[ ]?[\w&|.\[\] ]{1,30}?(?=[ ]=))?"

_LINKS = [
    # password = x, password: str = x, password => x
    (Link.ASSIGNMENT, _pattern(rf"{_ANNOTATION} {_GAP} (?:=>|[:?]?=(?![=~])|＝) {_MARKUP} {_GAP}")),
    # name: PASSWORD, value: x
    (Link.FIELD, _pattern(r""",?\s{1,40}+ ["']?value["']? [ ]?[:=][ ]?""")),
    # **Password (live):** x
    (Link.FIELD, _pattern(rf"{_ASIDE} {_GAP} (?::(?!:)|：) {_MARKUP} {_GAP}")),
    # the password for the database is x
    (Link.SENTENCE, _pattern(rf"{_ASIDE} {_OWNER} (?:(?:{_BECOMES}|{_IS})[:：]?|[:：]) {_MARKUP} [^\S\n]{{1,4}}+")),
    # 密码是x
    (Link.SENTENCE, _pattern(rf"{_ASIDE} {_GAP} {_IS_UNSPACED} [:：、]? {_MARKUP} {_GAP}")),
    # <td>Password</td><td>x</td>
    (Link.FIELD, _pattern(r"(?<=>)\s{0,40}+<(?:td|dd|string)>")),
    # WITH PASSWORD 'x'
    (Link.SENTENCE, _pattern(r"""(?<=\w)[ ](?=["'“]\w)""")),
    # Das Passwort lautet x
    (Link.LOOSE, _pattern(rf"{_OWNER} (?:[ ]to|{_IS_TRANSLATED}) (?:[ ]?:)? [ ]")),
    # password → x, password x
    (Link.LOOSE, _pattern(rf"{_ASIDE} {_GAP} (?:->|[-–—](?=[ ])|[→➜⇒]) {_GAP} | [^\S\n]{{1,40}}+")),
    # the password (now x)
    (Link.LOOSE, _pattern(r"[ ]\((?:now|currently)[ ]")),
    # define("PASSWORD", "x")
    (Link.LOOSE, _pattern(r"""(?<=["']),[ ]? (?=["'][^"'\n]{1,200}+["']\))""")),
]
_CHANGE = _pattern(r"\b(?:set|reset|changed?|updated?)[ ](?:\S{1,20}+[ ]){0,3}$")
_SETTER = _pattern(r"""\((?=["'][^"'\n]{1,200}+["']\))""")  # with one argument, or the first may be a user's name
_FLAG = _pattern(r"[ ]{1,9}+(?!-)")
_PROSE = re.compile(r"[A-Za-z]{1,20}+(?:[ ][a-z]{1,20}+\b|[.,])|[A-Z_]{1,30}+\b")
_ELEMENT = _pattern(r">(?=[^<\n]{1,200}+</)")
_NEXT_CELL = _pattern(rf"{_ASIDE} :?[*_]{{0,2}} {_GAP} [|｜│] {_GAP}")
_CELL_START = re.compile(r"(?:^|[|｜│\n])[ *_`]*+(?:[^\s|]++[ ]){0,3}[^\s|]*$")
_ABOVE_A_RULE = re.compile(r"[^\n]{0,500}+\n[ |:+├]{0,9}+[-─=]{2}")
_NEXT_LINE = _pattern(
    rf"""{_ASIDE} {_OWNER} (?:{_IS}|{_IS_UNSPACED})? (?:(?P<colon>[:：])|\?)? {_MARKUP} (?:[ ][|>]-?)? {_GAP}
         \n\s{{0,40}}+ (?:```\w{{0,12}}+\s{{1,40}}+|[-*>][ ]|A:[ ])?+"""
)

# A random value may come some words later in the sentence, unless those words call it something else.
_LATER = re.compile(
    rf"""(?P<between>[^\n.。;=(/]{{1,60}}?) (?:(?P<announced>[:：]|\bis[ ])|[ {UNSPACED}]) [ ]?
         (?=[`"'*]{{0,2}}[A-Za-z\d][\w+/.-]{{15}})""",
    re.VERBOSE | re.ASCII,
)
_SOMETHING_ELSE = _pattern(r"(?:\b|_)(?:id|commit|hash|sha\d*|digest|fingerprint|request|trace|version|file|branch)\b")
# Or it may come first, as in "use hunter2 as the password".
_EARLIER = re.compile(r"(?<!\S)(\S{6,100}+)[ ](?:is|as|for)[ ](?:the|my|your|our)[ ](?:[\w-]{1,20}+[ ]){0,2}$")
_SENTENCE_END = re.compile(r"[.,;!?\n]|$| (?:for|and|to|when)\b")
# However the two are joined, a word of random letters and digits this close to a label is taken for its value.
_REACH = 60
_LONE_WORD = re.compile(r"(?<![\w/.=?&#%@\\+-])[A-Za-z\d][\w+/.-]{11}", re.ASCII)
_SCRAMBLED = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?:[^\d\s]*+\d++){3}")


def find(text: str, labels: list[Label]) -> Iterator[Span]:
    """Yield each secret that belongs to one of these labels."""
    masked_until = 0
    for label in labels:
        if label.end > masked_until and (value := _secret_beside(text, label)):
            start, masked_until = whole(text, value)
            yield start, masked_until


def _secret_beside(text: str, label: Label) -> Value | None:
    name = text[label.start : label.end]
    in_address = text[label.start - 1 : label.start] in ("?", "&")
    closers = _CLOSERS.match(text, label.end)
    end = closers.end() if closers else label.end
    for link, position in _links(text, label, end, in_address):
        if MASK in text[position : position + len(MASK) + 3]:
            return None
        phrase = read_phrase(text, position) if name.lower().endswith("phrase") else None
        value = phrase or read_value(text, position, in_address=in_address)
        if value and is_secret(value, label.kind, link, name):
            return value
    if value := _on_the_next_line(text, label, end):
        return value
    if label.kind is Kind.VAGUE:
        return None
    return _later(text, label) or _earlier(text, label) or _nearby(text, label)


def _links(text: str, label: Label, end: int, in_address: bool) -> Iterator[tuple[Link, int]]:
    """Yield each way in which a value may be joined to this label, and where that value starts."""
    name = text[label.start : label.end]
    if name.startswith("--") and (found := _FLAG.match(text, label.end)):
        yield Link.LOOSE if _PROSE.match(text, found.end()) else Link.SETTING, found.end()
    elif text[label.start - 1 : label.start] == "<" and (found := _ELEMENT.match(text, label.end)):
        yield Link.SETTING, found.end()
    elif text.startswith("=", label.end) and (in_address or name.isupper() or name.startswith("-")):
        yield Link.SETTING, label.end + 1
    elif "set" in name and (found := _SETTER.match(text, label.end)):
        yield Link.ASSIGNMENT, found.end()
    elif text.startswith(" to ", end) and _CHANGE.search(text, max(0, label.start - 50), label.start):
        yield Link.SENTENCE, end + len(" to ")
    elif found := _NEXT_CELL.match(text, end):
        if _fills_a_cell(text, label):  # among headings, the next cell is most likely another
            yield Link.LOOSE if _ABOVE_A_RULE.match(text, end) else Link.FIELD, found.end()
    elif name != "PASS":  # a test's result
        for link, pattern in _LINKS:
            if found := pattern.match(text, end):
                yield link, found.end()
        if not name.isascii() or text[end - 1] in "」】":
            yield Link.LOOSE, end


def _fills_a_cell(text: str, label: Label) -> bool:
    """Whether the label is in a table, and not in a sentence or a pattern that happens to have a bar."""
    before = text[max(0, label.start - 60) : label.start]
    spaced = text[label.end : label.end + 1] != "|" or before.endswith(("\n|", "||")) or before == "|"
    return spaced and bool(_CELL_START.search(before))


def _on_the_next_line(text: str, label: Label, end: int) -> Value | None:
    found = _NEXT_LINE.match(text, end)
    if not found or (label.kind is Kind.VAGUE and not found["colon"]):
        return None
    value = read_value(text, found.end())
    if value and value.after.strip() in ("", "```") and is_secret(value, label.kind, Link.LOOSE):
        return value
    return None


def _later(text: str, label: Label) -> Value | None:
    found = _LATER.match(text, label.end)
    if not found or MASK in found["between"] or _SOMETHING_ELSE.search(found["between"]):
        return None
    value = read_value(text, found.end())
    if not value or not has_letter_and_digit(value.text) or not is_secret(value, Kind.VAGUE, Link.LOOSE):
        return None
    # A commit or a UUID has one case. It is taken for the key only where the sentence presents it as that.
    if value.text in (value.text.lower(), value.text.upper()) and not (found["announced"] and label.kind is Kind.KEY):
        return None
    return value


def _earlier(text: str, label: Label) -> Value | None:
    nearby = text[max(0, label.start - 55) : label.start]
    if not any(word in nearby for word in (" is ", " as ", " for ")) or not _SENTENCE_END.match(text, label.end):
        return None
    found = _EARLIER.search(text, max(0, label.start - 160), label.start)
    value = read_value(text, found.start()) if found else None
    return value if value and is_secret(value, label.kind, Link.LOOSE) else None


def _nearby(text: str, label: Label) -> Value | None:
    for word in _LONE_WORD.finditer(text, max(0, label.start - _REACH), label.end + _REACH):
        start = word.start()
        between = text[label.end : start] if start > label.end else text[max(0, start - 20) : label.start]
        if label.start <= start <= label.end or MASK in between or _SOMETHING_ELSE.search(between):
            continue
        value = read_value(text, start)
        if value and _SCRAMBLED.match(value.text) and is_secret(value, Kind.VAGUE, Link.LOOSE):
            return value
    return None
