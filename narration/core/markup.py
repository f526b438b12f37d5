"""Everything that we write is Markdown. Text from users, tools and models is escaped into it."""

import re

_SPECIAL = re.compile(
    r"""
    [\\*`~|]
  | (?<![^\W_])_ | _(?![^\W_])          # inside a word it means nothing
  | (?<=\])\(                           # a masked link
  | <(?=[@#!:/a-zA-Z])                  # a mention, a tag or an autolink
  | ^(?:[#>]|[-+=](?=[-=#\s]|$))
    """,
    re.VERBOSE | re.MULTILINE,
)
_INDENT = re.compile(r"^[ \t]+", re.MULTILINE)
_CROWD = re.compile(r"@(?=everyone|here|channel|all\b)")


def escape(text: str) -> str:
    return _CROWD.sub("@\u200b", _SPECIAL.sub(r"\\\g<0>", _INDENT.sub("", text)))
