import pytest
from hypothesis import given
from hypothesis import strategies as st

from lifecycle.core.redaction import redact, redacted_excerpt
from lifecycle.core.text import clip, is_silence
from lifecycle.core.tools import LONGEST, summarise

BODY = "q7Zp" * 9


@pytest.mark.parametrize(
    "text",
    [
        f"use sk-{BODY} for it",
        f"sk-proj-{BODY}",
        f"sk-ant-api03-{BODY}",
        f"sk_live_{BODY}",
        f"ghp_{BODY}",
        f"github_pat_{BODY}",
        f"xoxb-1234-{BODY}",
        f"AIza{BODY}",
        f"eyJ{BODY}.{BODY}.{BODY}",
        f"M{BODY[:23]}.Gabcde.{BODY}",
        f"https://api.telegram.org/bot123456789:{BODY}/getMe",
        f"https://discord.com/api/webhooks/1234/{BODY}",
        f"Authorization: Bearer {BODY}",
        f"curl -H 'authorization: Basic {BODY}'",
        f"with Bearer {BODY}",
        f"Cookie: session={BODY}; theme=dark",
        f"postgres://app:{BODY}@db/app",
        f"redis://:{BODY}@cache",
        f"https://example.com/a?api_key={BODY}&b=1",
        f"https://example.com/a?sig={BODY}",
        f"export AWS_SECRET_ACCESS_KEY={BODY}",
        f"DB_PASS={BODY}",
        f'{{"password": "two {BODY}"}}',
        f"mysql --password {BODY}",
        f"my password is {BODY}",
        f"the API key is {BODY}",
        f"mysql -u root -p{BODY}",
        f"sshpass -p {BODY} ssh host",
        f"curl -u me:{BODY} https://example.com",
        f"Server=db;Pwd={BODY};",
        f"SECRET_KEY_BASE={BODY}",
        f"'password' => '{BODY}'",
        f"postgres://app:a/{BODY}@db/app",
        rf"{{\"password\": \"{BODY}\"}}",
        rf"one\nsk-{BODY}",
        f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n-----END RSA PRIVATE KEY-----",
        f"-----BEGIN PRIVATE KEY-----\n{BODY}",
    ],
)
def test_a_secret_is_removed(text):
    assert "q7Zp" not in redact(text)
    assert redact(redact(text)) == redact(text)


@pytest.mark.parametrize(
    "text",
    [
        "Why does task-runner-for-the-nightly-build fail?",
        "Install sk-learn-and-the-other-libraries",
        "Revert commit 3f786850e387550fdab836ed7e6dc881de23001b",
        "How many tokens: about 400?",
        "My password is wrong, apparently",
        "See https://example.com:8443/docs?page=2 and write to a@example.com",
        "The bearer of bad news",
        "docker run -u 1000:1000 -p 80:80 app",
        "The key is patience, and http://example.com:80/@me is fine",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text


def test_a_secret_is_removed_before_a_cut_could_disguise_it():
    assert "sk-q" not in redacted_excerpt("x" * 190 + f" sk-{BODY}", 200)


@pytest.mark.parametrize(
    ("name", "title", "args", "line"),
    [
        ("exec", "", {"command": "deploy --to hidden"}, "Run a command"),
        ("exec", "", {"command": "make", "title": "Build the site"}, "Build the site"),
        ("Bash", "", {"command": "pytest", "description": "Run the tests"}, "Run the tests"),
        ("ssh_run", "", {"cmd": ["rm", "-r", "/srv"]}, "Run a command"),
        ("exec", "", "rm -r /srv", "Run a command"),
        ("read", "", {"path": "/home/someone/notes.txt"}, "Read notes.txt"),
        ("Edit", "", {"file_path": "C:\\work\\app.py", "new_string": "secret"}, "Edit app.py"),
        ("read", "", '{"path": "a/b.md"}', "Read b.md"),
        ("web_search", "", {"query": "django 5.2\nrelease notes"}, "Search the web for “django 5.2 release notes”"),
        ("web_fetch", "", {"url": "https://me:pw@example.com/private?id=1"}, "Fetch example.com"),
        ("mcp__github__list_issues", "", None, "Github list issues"),
        ("browser", "", {"action": "click"}, "Browser: click"),
        ("process", "", {"action": "poll"}, ""),
        ("exec", "", {"command": "sleep 5"}, ""),
        ("wait", "Wait for the build", None, ""),
    ],
)
def test_a_call_is_summarised_without_its_command(name, title, args, line):
    assert summarise(name, title, args, command_text=False) == line


def test_command_text_is_one_short_redacted_line_when_asked_for():
    line = summarise("exec", "", {"command": "PGPASSWORD=hunter2 psql\n" * 40}, command_text=True)
    assert line.startswith("Run: PGPASSWORD=[redacted] psql") and len(line) <= LONGEST and "\n" not in line


JSON = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["command", "path", "url", "query"]), inner),
)


@given(st.text(min_size=1), JSON, st.booleans())
def test_any_arguments_give_a_short_line(name, args, command_text):
    assert len(summarise(name, "", args, command_text=command_text)) <= LONGEST


@given(st.lists(st.text("abc", min_size=1, max_size=9), min_size=1), st.integers(40, 80))
def test_text_is_cut_between_words(words, limit):
    cut = clip(" ".join(words), limit)
    kept = cut.removesuffix("…").split()
    assert len(cut) <= limit and kept == words[: len(kept)]


@pytest.mark.parametrize(
    ("text", "silent"),
    [("NO_REPLY", True), (" **HEARTBEAT_OK**\n", True), (" ", True), ("Answer NO_REPLY to stay quiet", False)],
)
def test_only_a_bare_token_is_silence(text, silent):
    assert is_silence(text) == silent
