"""Decides which asterisks, underscores and tildes of a line are formatting.

CommonMark reads `src/**/a/**`, `?tag=_new_` and `长*宽*高` as emphasis and drops their marks, yet leaves `**注意：**请`
as it is. These rules are stricter at the edges of a word, and know the scripts that have no spaces. Marks that are in
doubt stay in the text.
"""

import re

from narration.core.splitting import UNSPACED

LONGEST = 4000

_MARKS = {"*", "_", "**", "***", "~~"}  # `__` is far more often `__init__` than bold
_UNSPACED = re.compile(f"[{UNSPACED}]")
_IN_A_PATH = re.compile(r"(?:\\|(?<!\*\*)/|\*\*/(?=[^*]))[!-~]*$")
_PATH_GOES_ON = re.compile(r"(?!/\*\*)[!-~]*[/\\A-Za-z0-9]")
_BEFORE_SINGLE = re.compile(r"""(?:^|[\s(\[]|[^\w\x00-\x7f])(?:\*\*|~~)?$""")
_AFTER_SINGLE = re.compile(r"""(?:\*\*|~~)?[)\].,;:!?"']*(?:$|\s|[^\w\x00-\x7f])|-[^\W\d]""")
_AFTER_AN_OPTION = re.compile(r"(?:^|\s)(?:--?[a-zA-Z][\w-]*|ls|rm|cp|mv|grep) $")
_BEFORE_DOUBLE = re.compile(rf"""(?:^|[\s(\["':;,!?|>_~-]|\*\*/|[^\w\x00-\x7f]|[{UNSPACED}])$""")
_CODE = re.compile(r"= |\w[(\[]|^\s*(?:if|for|from|import|return) ")  # where `_order_` is a name
_NO_PROSE = re.compile(r"[/\\=^<>{}|+]|\w[._]\w|^[._*,;:)\]?-]|[_*(\[-]$")
_CODE_OR_ADDRESS = re.compile(r"`[^`]*`|\]\([^()\s]*\)")


def may_open(line: str, start: int, end: int) -> bool:
    """Whether the run of marks at `line[start:end]` can begin a formatted phrase."""
    mark, before, after = line[start:end], line[max(0, start - 100) : start], line[end : end + 1]
    if mark not in _MARKS or not after.strip() or _IN_A_PATH.search(before):
        return False
    if after in "\"'" and before.endswith(after):  # `print("***")`
        return False
    if mark == "_" and _CODE.search(_CODE_OR_ADDRESS.sub("", before + line[start : end + 100])):
        return False
    if len(mark) == 1:
        return bool(_BEFORE_SINGLE.search(before)) and not _AFTER_AN_OPTION.search(before)
    return bool(_BEFORE_DOUBLE.search(before) or _UNSPACED.match(after))


def may_close(line: str, mark: str, start: int, end: int) -> bool:
    """Whether `line[start:end]`, which has `mark` on both sides, is a formatted phrase."""
    if not 0 < end - start <= LONGEST or line[end - 1].isspace():
        return False
    phrase, after = line[start:end], line[end + len(mark) : end + len(mark) + 30]
    words = _CODE_OR_ADDRESS.sub("a", phrase)
    if len(mark) == 1:
        return bool(_AFTER_SINGLE.match(after)) and _is_prose(words.replace("**", "a"), mark)
    if mark in words or (phrase[-1] == "." and after.startswith(".")):  # `com.**.service`
        return False
    if _IN_A_PATH.search(words[-100:]) and _PATH_GOES_ON.match(after):  # `src/**/a`
        return False
    if phrase[0] in "/\\" and (phrase[-1] in "/\\" or after[:1] in ("/", "\\")):  # `**/build/**`
        return False
    if phrase[0] in ",;:)]" or (phrase[-1] in ",([" and after[:1].isalnum()):  # `f(**, a)` and `f(**a,**b)`
        return False
    if re.match(rf"[^\W_{UNSPACED}]|[(\\]", after):  # `**kwargs or x**2`, but not `**A**pple` or `**注意**Python`
        before = line[start - len(mark) - 1 : start - len(mark)]
        is_word = phrase.isascii() and (phrase + after[0]).isalpha() and not before.isalnum()
        return is_word or bool(_UNSPACED.match(phrase)) or phrase[-1] in "：。！？"
    return True


def _is_prose(phrase: str, mark: str) -> bool:
    """Whether it begins and ends with ordinary words, unlike the inside of `*.log*` or of `*p = a*`."""
    words = phrase.split()
    return mark not in phrase and not _NO_PROSE.search(words[0]) and not _NO_PROSE.search(words[-1])
