"""Finds credentials that need no label: vendors' keys, and the places in addresses, headers and commands."""

import re
from collections.abc import Iterator

from lifecycle.core.redaction.values import MASK, Look, Span, is_placeholder, is_random, look

_PRIVATE_KEY = re.compile(
    r"-----BEGIN[A-Z\d ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?=[\s\\\"',+>]*+(?:[rn][\s\\\"',+>]++)*+[\w+/-]{4})"
    r".*?(?:-----END[A-Z\d ]{0,50}-----|\Z)",
    re.DOTALL,
)

# ASCII only, so that a key is found directly beside Chinese or Japanese.
_LONG_WORD = re.compile(r"[\w.:+/=~-]{16,}", re.ASCII)
_KEY = re.compile(
    r"""
    (?: (?<![A-Za-z\d]) | (?<=\\[nrt]) | (?<=%[23][\dA-F]) )
    (?:
        (?: [sr]k[-_.]
          | (?:gh[pousr]|github_pat|hf|npm|gsk|whsec|ocw|r8|do[opr]_v1|shp(?:at|ss|ca|pa)|lin_api|ntn|sb_secret|sbp
              |lsv2|pcsk|dckr_pat|sntry[su]|glsa|glc|nfp|pscale_(?:pw|tkn)|jina|ops|fw)_
          | (?:gl(?:pat|dt|rt|ptt|cbt|oas)|xox[a-z]|xapp|xai|pplx|pypi|tvly|nvapi|csk|tskey|xkeysib|GOCSPX|PMAK|NRAK
              |AGE-SECRET-KEY|sq0(?:atp|csp))-
          | (?:ya29|SG|hv[sbr]|dp\.(?:pt|st|ct|sa)|xoxe|AQ)\.
        ) (?P<body> [\w-]++ (?:[.+/]{1,2}[\w-]++)*+ =*+ )
      | (?:AKIA|ASIA)[A-Z\d]{16,}+ | AIza[\w-]{30,}+ | ATATT3[\w=-]{40,}+ | dapi[a-f\d]{32,}+ | 1//0[\w-]{40,}+
      | (?<![_-]) eyJ[\w-]{8,}+ \.[\w-]*+ (?:\.[\w-]++){1,3}+     # JWT and JWE
      | [MNO][\w-]{22,27}+ \.[\w-]{6} \.[\w-]{27,}+               # Discord
      | (?:bot)?\d{6,12}+ :[\w-]{30,}+                            # Telegram
      | [a-f\d]{32} \.(?=[a-z\d]{0,15}[A-Z])[A-Za-z\d]{16}\b      # Zhipu
      | pat[A-Za-z\d]{14} \.[a-f\d]{64,}+                         # Airtable
      | [\w.~]{3}\dQ~[\w.~-]{31,34}+                              # Microsoft Entra
    )
    """,
    re.VERBOSE | re.ASCII,
)
_UNBROKEN = re.compile(r"[a-z]{20}|[A-Z]{20}|\d{10}|(?=[A-Za-z]{0,15}\d)[A-Za-z\d]{16}")

_ARGUMENT = r"""(?: "(?P<double>[^"\n]{1,200}+)" | '(?P<single>[^'\n]{1,200}+)' | (?P<bare>(?!-)[^\s"'`]++) )"""
# Each has a piece of text without which it cannot match, a pattern, and the least suspicious value that it masks.
_PLACES = [
    (hint, re.compile(pattern, re.VERBOSE | re.ASCII), least)
    for hint, pattern, least in [
        ("://", r"""://[^\s/:@]{0,100}+: (?!\d{1,5}[/?]) ((?:(?!://)[^\s"]){1,200}) @""", Look.ORDINARY),
        ("://", r"://([\w-]{20,200}+)@", Look.RANDOM),
        ("/webhooks/", r"/api/(?:v\d+/)?webhooks/\d{1,25}+/([\w-]++)", Look.WORD),
        ("hooks.slack", r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/-]++)", Look.WORD),
        ("=", r"""[?&](?i:key|sig|auth|code|(?:x-amz-|x-goog-)?signature)=([^\s"'`&<>){\#]{6,}+)""", Look.MIXED),
        ("bearer ", r"(?i:bearer)[ ]([\w.~+/=-]{15,}[\w=])", Look.MIXED),
        (
            "authorization",
            r"""(?i:authorization) \\?["'*\]]{0,2}[ ]?[=:：]\*{0,2}[ ]?\\?["'`]?
                (?: (?i:bearer|basic|bot|token|api-?key)[ ](?![a-z]+[ ][a-z]+\b)([\w.~+/=:-]{3,}[\w=])(?![\w(\[])
                  | (?=[\w.~+/=-]{0,40}\d)([\w.~+/=:-]{7,}[\w=])(?![\w(\[]) )""",
            Look.WORD,
        ),
        (" -", r"""[ ](?:-u|--user)[ =]?["']?[\w.@-]{1,80}+: (?!\d{1,5}\b|//) ([^\s"'`]++)""", Look.WORD),
        ("sshpass", rf"sshpass[ ]-p[ ]?+{_ARGUMENT}", Look.WORD),
        (" -p", rf"(?:mysql|mariadb)[^\n|;&]{{0,120}}?[ ]-p{_ARGUMENT}", Look.WORD),
        (" -p ", rf"(?:docker[ ]login|az[ ]login|mongosh)[^\n|;&]{{0,120}}?[ ]-p[ ]{_ARGUMENT}", Look.WORD),
        ("redis-cli", rf"redis-cli[^\n|;&]{{0,120}}?[ ]-a[ ]{_ARGUMENT}", Look.WORD),
        ("pin", r"\bPIN(?:[:：]\*{0,2}|\*{0,2}[:：]|[ ]is)[ ]?(\d{4,8})\b", Look.MIXED),
        (" / ", r"(?i:login|credentials|creds):\*{0,2}[ ][\w.@-]{1,80}+[ ]/[ ](\S{5,200}[^\s.,])", Look.MIXED),
        ("@tcp(", r"(?<![\w.-])[\w.-]{1,80}+:([^\s@]{1,200}+)@tcp\(", Look.WORD),
        (
            "(",
            r"""(?:\bauth[ ]?=[ ]?|\.login|BasicAuth)\([ ]?["'][^"'\n]{1,100}+["'],[ ]?["']([^"'\n]{1,200}+)["']""",
            Look.WORD,
        ),
        (
            "value",
            r"""(?i:password|passwd|secret|token|api_?key) (?:["'],\s{0,40}+|\s{1,40}+)
                ["']?value["']?[ ]?[:=][ ]?["']?([^\s"',}]{1,200}+)""",
            Look.MIXED,
        ),
        ("identified ", r"(?i:identified[ ](?:with[ ]\w{1,40}[ ])?by)[ ]'([^'\n]{1,200}+)'", Look.WORD),
    ]
]
_COOKIES = re.compile(r"""(?i:cookie)["']?: ?["']?([\w.-]{1,80}+=[^\s"'`;]*+(?:; ?[^\s"'`;]++)*+)""", re.ASCII)
_SESSION = re.compile("sess|sid|token|auth", re.IGNORECASE)
_STAND_INS = frozenset({"password", "passwd", "pass", "pwd", "token", "credentials", "port", "group"})


def find(text: str) -> Iterator[Span]:
    """Yield each credential that is known by its shape or its place. The spans may overlap."""
    if "PRIVATE KEY" in text:
        yield from (found.span() for found in _PRIVATE_KEY.finditer(text))
    for word in _LONG_WORD.finditer(text):
        yield from _keys(text, *word.span())
    lowered = text.lower()
    if "cookie" in lowered:
        yield from (found.span(1) for found in _COOKIES.finditer(text) if _holds_a_session(found[1]))
    for hint, pattern, least in _PLACES:
        if hint in lowered:
            yield from _in_place(text, pattern, least)


def _keys(text: str, start: int, end: int) -> Iterator[Span]:
    for found in _KEY.finditer(text, start, end):
        body = found["body"]
        if body is None or _is_key_body(body):
            yield found.span()


def _is_key_body(body: str) -> bool:
    """Whether what follows a vendor's prefix is a key, and not the rest of a name such as `hf_hub_download_url`."""
    if len(body) < 14 or is_placeholder(body):
        return False
    return is_random(body) or bool(_UNBROKEN.search(body))


def _holds_a_session(cookies: str) -> bool:
    for cookie in cookies.split(";"):
        name, _, value = cookie.partition("=")
        if look(value) >= (Look.WORD if _SESSION.search(name) else Look.RANDOM):
            return True
    return False


def _in_place(text: str, pattern: re.Pattern[str], least: Look) -> Iterator[Span]:
    for found in pattern.finditer(text):
        group = found.lastindex or 0
        value = found[group]
        if MASK in value or is_placeholder(value) or value.lower() in _STAND_INS:
            continue
        if look(value) >= least:
            yield found.span(group)
