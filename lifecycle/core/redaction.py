"""Removes credentials from text.

Every pattern starts at a literal or a word's edge and cannot backtrack far, so the time is linear in the text.
"""

import re

from lifecycle.core.text import clip

MASK = "[redacted]"

_TOKENS = re.compile(
    r"""
    -----BEGIN[A-Z ]{0,30}PRIVATE\ KEY(?:\ BLOCK)?-----(?s:.*?)(?:-----END[A-Z ]{0,50}-----|\Z)
  | (?:(?<![A-Za-z0-9_-])|(?<=\\[nt]))(?:
        (?:sk|rk)[-_](?=[\w-]{0,40}?(?:[A-Z0-9]|[a-z]{20}))[\w-]{16,}+   # OpenAI, Anthropic, Stripe
      | (?:gh[pousr]|github_pat|hf|npm|gsk|whsec|ocw|r8)_[A-Za-z0-9][\w+/=-]{19,}+
      | (?:glpat|xox[a-z]|xapp)-[\w-]{10,}+
      | (?:xai|pplx|pypi|tvly)-[\w-]{30,}+
      | (?:AKIA|ASIA)[A-Z0-9]{16}
      | AIza[\w-]{30,}+ | ya29\.[\w.-]{20,}+ | SG\.[\w-]{16,40}+\.[\w-]{16,}+
      | eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+                       # JWT
      | [MNO][\w-]{22,27}+\.[\w-]{6}\.[\w-]{27,}+                # Discord
      | (?:bot)?\d{6,12}+:[\w-]{30,}+                            # Telegram
    )
    """,
    re.VERBOSE | re.ASCII,
)

_SECRET_NAME = r"(?:pass(?:word|wd|phrase)|secret|token|credentials?|(?:api|access|private|secret)[_-]?key(?:_base)?)"
_VALUE = r"""(?!\[redacted\])(?:\\?"[^"\n]{1,500}+"|'[^'\n]{1,500}+'|\\?["']?[^\s"'&]++)"""
_LABELLED = re.compile(
    rf"""
    (   (?:{_SECRET_NAME}|_pass|_pwd)\\?["']?[ \t]{{0,3}}(?>=>|[=:])[ \t]{{0,3}}+
      | (?:\bpass|\bpwd|_key)=
      | --[\w-]{{0,30}}{_SECRET_NAME}[ ]{{1,9}}+
      | [ ](?:-u|--user)[ ]?[\w.@-]{{1,80}}+:(?!\d{{1,5}}\b)
      | sshpass[ ]-p[ ]?+ | mysql[^\n]{{0,120}}?[ ]-p
      | [?&](?:key|sig|signature|auth|code|x-amz-signature)=
      | authorization["']?[ ]?[=:][ ]?["']?(?:(?:bearer|basic|bot|token)[ ])?+
      | bearer[ ](?=[\w.~+/=-]{{16}})
      | (?:key|token|secret)[ ]is[ ](?=\S{{10}})(?=\S{{0,40}}\d)
      | pass(?:word|phrase)[ ]is[ ](?=\S{{0,40}}[\d_@$%])
    ) {_VALUE}
  | (cookie:[ ]?)(?=[\w-]{{1,80}}=)[^\n"']++
  | (://[^\s/:@]{{0,100}}+:)(?!\d{{1,5}}[/?])\S{{1,200}}(?=@)
  | (/api/webhooks/\d{{1,25}}+/|hooks\.slack\.com/services/)[\w/-]++
    """,
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
# Most text has none of these, and this search is many times quicker than the one above.
_MAY_BE_LABELLED = re.compile(r"[=:/]|--| -p| is |earer|EARER|ass(?:word|phrase)|ASS(?:WORD|PHRASE)")


def redact(text: str) -> str:
    text = _TOKENS.sub(MASK, text)
    if _MAY_BE_LABELLED.search(text):
        text = _LABELLED.sub(lambda found: found[found.lastindex or 0] + MASK, text)
    return text


def redacted_excerpt(text: str, limit: int) -> str:
    """Redact before cutting, or the cut could leave a secret's start unrecognisable."""
    return clip(redact(text[: limit + 4000]), limit)
