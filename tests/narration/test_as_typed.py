"""Paths, addresses, formulas, patterns and code reach a Slack or Telegram reader as they were typed."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from narration.platforms.markdown.slack import to_slack
from narration.platforms.markdown.telegram import to_telegram
from tests.rig.slack import as_read

LITERALS = r"""
D:\work\.cache
\\nas\share\_old_\#1
C:\Users\me\(draft)\[1]\*.txt
D:\work\
~/a/~b~/c and ~/d
/srv/_site_/__pycache__/_a_.pyc
https://example.com/find?tag=_new_&name=*log*
https://example.com/a_(b)_/~c~/__d__
www.example.com/-_x_-/y
_first_@example.com
a*b*c + (a+b)*(c+d)*e
2**10 or x**2 + y**2
$x_{1} *y* z_{2}$
\(a \cdot b\) and \[\{x\}\\y\]
长*宽*高
面积=边长**2，体积=边长**3
^\d+\.\d+\s*\(.*\)$
(.*)_(.*)_
[a-z]*[0-9]*
s/\*\*(.*)\*\*/\1/g
src/**/tests/**/*.py
**/node_modules/**
*.log* *_test.*
find . -name *log* -o -name "*tmp*"
com.**.service.**
*/5 * * * *
f(*args, **kwargs) and g(**a,**b)
用**kwargs和**args
int *p = *q * *r;
/* a */ /**b**/ (*f)(*g)
SELECT count(*), sum(*) WHERE a LIKE '_b_'
__init__ _missing_(cls) obj._x_
handlers[name](event) <T> &amp; a<b>c
printf "a\tb\\n\"" \$HOME
~~~^^^~~~
_order_ = get(_names, class_)
print("***", name, "***")
""".strip().splitlines()
PLACES = [
    "{}",
    "See {} for more.",
    "({})",
    "请看 {}，谢谢",
    "**Note:** {} is *not* `it`",
    "**Use {} now**",
    "*Use {} now*",
    "`{}`",
    "## About {}",
    "> {}",
    "- one\n  - {}",
    "Code:\n\n    {}",
    "```\n{}\n```",
    "1. ```sh\n   {}\n   ```",
    "> ```\n> {}\n> ```",
    "| a | b |\n|---|---|\n| **c** | {} |",
    "| a | b |\n|---|---|\n| [c](https://a.b) | {} |",
    "[see {} here](https://a.b)",
]


def readings(markdown):
    slack = as_read(to_slack(markdown, quiet=False)).replace("\u200b", "")
    return slack, *(to_telegram(markdown, quiet=False, formatted=formatted).text for formatted in (True, False))


@pytest.mark.parametrize("literal", LITERALS)
def test_a_literal_arrives_wherever_it_stands(literal):
    assert [shown for place in PLACES for shown in readings(place.format(literal)) if literal not in shown] == []


def joined(pieces, least=1):
    return st.lists(st.sampled_from(pieces), min_size=least, max_size=8).map("".join)


NAMES = st.lists(joined([*"ab1._~*#$-", "__", "**"]), min_size=1, max_size=4)
GENERATED = st.one_of(
    NAMES.map(lambda names: "C:\\" + "\\".join(names) + "\\z"),
    NAMES.map(lambda names: "src/" + "/".join(names) + "/z"),
    joined([*"ab/?=&_*~(),-#.", "__", "**"]).map("https://example.com/{}z".format),
    joined(["*x", "**2", "_1", "*(a+b)", "^2", "/y", "**n", "*宽"]).map("x{}".format),
    joined([r"\d", r"\.", r"\*", r"\\", r"\(", r"\)", r"\_", "[a-z]*", ".*", "(_|-)", "+", "_"]).map("^{}$".format),
)


@settings(max_examples=500)
@given(st.lists(GENERATED, min_size=1, max_size=2).map(" or ".join), st.sampled_from(PLACES))
def test_any_path_address_formula_or_pattern_arrives(literal, place):
    assert [shown for shown in readings(place.format(literal)) if literal not in shown] == []


@pytest.mark.parametrize("code", ["# install it first", "Run:\n\n    x = *p* `date`", ">>> 1", "```ls -la\npwd\n```"])
def test_lines_of_code_keep_their_characters(code):
    assert all(code.strip("`\n") in shown for shown in readings(code))


@pytest.mark.parametrize(
    ("markdown", "phrases"),
    [
        ("**注意：**请先备份", ["注意："]),
        ("请看**「设置」**页面，运行Python**之前**", ["「设置」", "之前"]),
        ("これは**重要（必須）**です", ["重要（必須）"]),
        ("**'인용'**은 **주의:**먼저", ["'인용'", "주의:"]),
        ("**注意：**Python和**Go**都行", ["注意：", "Go"]),
        ("**https://a.b**，**src/**", ["https://a.b", "src/"]),
        ("(**a**), **b**/**c**, ✅**d**: **$5** or **50%**.", ["a", "b", "c", "d", "$5", "50%"]),
        ("**A**pple, **/etc/hosts**, **`*.py`** and **.env**", ["A", "/etc/hosts", "*.py", "*.py", ".env"]),
        ("*One*, _two words_ (*three.*) ***four*** ~~five~~", ["One", "two words", "three.", "four", "four", "five"]),
    ],
)
def test_plain_formatting_is_still_converted(markdown, phrases):
    text, entities = to_telegram(markdown, quiet=False)
    assert [text[entity["offset"] :][: entity["length"]] for entity in entities] == phrases
    assert readings(markdown)[0] == text
