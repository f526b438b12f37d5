import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lifecycle.core.redaction import MASK, redact, redacted_excerpt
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
        f'{{"name":"DB_PASSWORD","value":"{BODY}"}}',
        f"- name: API_KEY\n  value: {BODY}",
        f"requests.get(url, auth=('admin', '{BODY}'))",
        f"smtp.login('me@example.com', '{BODY}')",
        f"root:{BODY}@tcp(db:3306)/app",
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


# In each, the secret is marked ⟦like this⟧.
SECRETS = [
    # Keys, with dots too
    "⟦sk-ws-A.Qq7Ww8E.rTyU.Zx9Cv8Bn7Mm6Ll5Kk4Jj3⟧",
    "It is ⟦sk-proj-Ab3.Zx9Cv8Bn7Mm6Ll5Kk4Jj3.Qq7⟧. Keep it.",
    "⟦ghs_12345_eyJhbGciOiJ9.eyJzdWIiOiIx.Zx9Cv8Bn7Mm6⟧",
    "⟦xoxe.xoxp-1-Mi0yLTIwODc5Mz.Zx9Cv8Bn7Mm6⟧",
    "⟦sk-aaaaaaaaaaaaaaaaaaaaaaaa⟧ and ⟦sk-test-1234567890abcdef⟧",
    "⟦0f3a9c1d7b2e4f6a8c0d1e2f3a4b5c6d.Zx9Cv8Bn7Mm6Ll5K⟧",
    "api_key=⟦Ab3dE.fG4hI.jK5lM⟧",
    "token = ⟦v1.Zx9Cv8Bn7.Mm6Ll5Kk4⟧",
    "请用⟦sk-Zx9Cv8Bn7Mm6Ll5Kk4Jj3⟧登录",
    "_⟦ghp_Zx9Cv8Bn7Mm6Ll5Kk4Jj3⟧",
    "https://⟦0f3a9c1d7b2e4f6a8c0d1e2f⟧@example.com/a.git",
    # Prose
    "API key: ⟦Zx9Cv8Bn7Mm6Ll5Kk4⟧",
    "The API key is ⟦Zx9Cv8Bn7Mm6Ll5Kk4⟧.",
    "The API key is ⟦abcdefghijklmnopqrst⟧",
    "Here is the API key you asked for: ⟦0f3a9c1d7b2e4f6a8c0d1e2f⟧",
    "Your access token, valid until Monday, is ⟦Zx9Cv8Bn7Mm6Ll5Kk4⟧",
    "The key is ⟦Zx9Cv8Bn7Mm6⟧",
    "my password is ⟦hunter2⟧, can you log in?",
    "my password is ⟦swordfish⟧",
    "my password's ⟦hunter2⟧",
    "the password is ⟦letmein⟧ and the user is ann",
    "the wifi password is ⟦correct-horse-battery-staple⟧.",
    "my password is ⟦my_dog_rex⟧",
    "my password is ⟦BlueElephant⟧",
    "my password is ⟦p@ssword⟧ if you need it",
    "The password for db.example.com is ⟦Tr0ub4dor&3⟧",
    'The passphrase is "⟦correct horse battery staple⟧".',
    "Passphrase: ⟦correct horse battery staple⟧",
    "App password: ⟦qwhd ktmx lpzo vbne⟧",
    "Password: ⟦swordfish⟧",
    "Password: ⟦1234⟧",
    "Password: ⟦password123⟧",
    "Password: ⟦$uperS3cret!⟧",
    "Password: ⟦Xk(9sj2!a⟧",
    "Password: ⟦Summer.2024⟧",
    "Password:\u00a0⟦hunter2⟧\r\nUser: ann",
    "user: ann, pass: ⟦hunter2⟧",
    "pw: ⟦hunter2⟧",
    "PIN: ⟦4821⟧",
    "Paste `⟦Zx9Cv8Bn7Mm6Ll5Kk4⟧` into the API key field",
    "<details><summary>Password</summary>⟦Zx9Cv8Bn7Mm6Ll5Kk4⟧</details>",
    "Can you try ⟦hunter2⟧ for the password?",
    "Rotated the token (now `⟦Zx9Cv8Bn7Mm6⟧`)",
    "Q: what's the password?\nA: ⟦hunter2⟧",
    "API key: <⟦Zx9Cv8Bn7Mm6Ll5Kk4⟧>",
    "Recovery code: ⟦Zx9C-v8Bn-7Mm6⟧",
    "**Login:** ann / ⟦hunter2⟧.",
    "Username/password: ⟦ann/hunter2⟧",
    "log in with password ⟦hunter2⟧ please",
    "change the password to ⟦hunter2⟧",
    "I changed the admin password to ⟦swordfish⟧.",
    "⟦hunter2⟧ is my password.",
    "Password:\n\n```\n⟦hunter2⟧\n```",
    # Markdown and HTML
    "**Password:** ⟦Zx9Cv8Bn7Mm6Ll5Kk4⟧",
    "**Password:**⟦hunter2⟧",
    "**Password**: **⟦hunter2⟧**",
    "**Password: ⟦hunter2⟧**",
    "*Password:* *⟦hunter2⟧*",
    "***Password:*** ⟦swordfish⟧",
    "- `password`: `⟦swordfish⟧`",
    "- **API key (live):** **`⟦Zx9Cv8Bn7Mm6⟧`**",
    "`Password:` ⟦hunter2⟧",
    "Run `PGPASSWORD=⟦swordfish⟧ psql`",
    "<password>⟦dragon741⟧</password>",
    "<tr><td>Password</td><td>⟦hunter2⟧</td></tr>",
    # Tables
    "| password | ⟦swordfish⟧ |",
    "|password|⟦hunter2⟧|",
    "| Password | ⟦hunter2⟧ |\n|---|---|\n| Host | db1234 |",
    "| Password | ⟦hunter2⟧ |\n| server1 | db1234 |",
    "| Key | Value |\n|---|---|\n| Admin password | `⟦hunter2⟧` |\n| server1 | db1234 |",
    "| User | Password | Role |\n|---|---|---|\n| ann | ⟦swordfish⟧ | admin |\n| bob | ⟦hunter2⟧ | guest |\n\nBye",
    "| Service | **API key** |\r\n|-|-|\r\n| mail | `⟦Zx9Cv8Bn7Mm6⟧` |\r\n| maps | none |",
    "| 账号 | 初始密码 |\n|---|---|\n| ann | ⟦hunter2⟧ |",
    "USER   PASSWORD\nann    ⟦hunter2⟧",
    "name,password,role\nann,⟦hunter2⟧,admin",
    # Files and commands
    '{"password": "⟦swordfish⟧", "user": "ann"}',
    r'{"password": "⟦a\"b,c 9Zx7Cv8Bn7Mm⟧"}',
    '{"password": "⟦我的密码123⟧"}',
    "db:\n  password: ⟦swordfish⟧  # change it\n  port: 5432",
    "[db]\npassword = ⟦swordfish⟧\n",
    "spring.datasource.password=⟦swordfish⟧",
    "POSTGRES_PASSWORD=⟦postgres⟧",
    "DB_PASS=⟦admin⟧",
    "smtp_pass = ⟦Monkey_rocket2⟧",
    "SLACK_BOT_TOKEN_OPS=⟦Zx9Cv8Bn7Mm6⟧",
    "STRIPE_KEY=⟦abc123⟧",
    'connect(user="ann", password="⟦swordfish⟧")',
    'os.getenv("DB_PASSWORD", "⟦hunter2⟧")',
    'user.set_password("⟦hunter2⟧")',
    "host=db password=⟦swordfish⟧ dbname=app",
    "Server=db;Password=⟦swordfish⟧;Port=1",
    "https://example.com/?token=⟦abcdef⟧&page=2",
    "mysql --password ⟦swordfish⟧ --host db",
    "mysql -u root -p'⟦two words⟧' app",
    "docker login -u ann -p ⟦hunter2⟧",
    "CREATE USER ann WITH PASSWORD '⟦swordfish⟧';",
    "postgres://app:⟦p@ss⟧@db/app and mail ann@example.com",
    "X-Api-Key: ⟦Zx9Cv8Bn7Mm6⟧",
    "password=⟦" + "Zx9Cv8Bn7" * 1000 + "⟧ next",
    # Other languages
    "密码：⟦hunter2⟧，用户：ann",
    "密码是⟦swordfish⟧",
    "密码⟦abc12345⟧请保存",
    "**密码：**⟦hunter2⟧",
    "password：⟦hunter2⟧",
    "密码：⟦ｈｕｎｔｅｒ２⟧",
    "パスワード：⟦hunter2⟧です",
    "APIキー：⟦Zx9Cv8Bn7Mm6⟧",
    "비밀번호: ⟦hunter2⟧",
    "Passwort: ⟦Schön123⟧",
    "Пароль от сервера: ⟦привет123⟧",
    "Mon mot de passe est ⟦soleil2024⟧",
    "Ｐａｓｓｗｏｒｄ：⟦hunter2⟧",
    "【Password】⟦hunter2⟧",
    "ŞİFRE: ⟦hunter2⟧",
]
ORDINARY = [
    # Code
    "Why does token = lexer.next() fail?",
    "Should I use sort_key=name or eos_token=END?",
    "passwd = None",
    "password = getpass()",
    "password = input('Password: ') or ask('again')",
    "password = request.form['password']",
    "self.password = password",
    "password = new_password",
    "password = password2",
    "token = tokens[i + 1]",
    "token = await fetch_token(session, retries=3)",
    "api_key = os.environ.get('API_KEY')",
    "API_KEY=os.getenv('API_KEY')",
    "const apiKey = process.env.OPENAI_API_KEY;",
    "secret = cfg.s3.secret",
    "login(user=user, password=pw, token=tok)",
    "connect(password=args.password)",
    "if password == other: return",
    "if not password:\n    raise ValueError",
    "def login(password: str, token: Optional[str] = None, api_key: SecretStr | None = None):",
    "password: string;",
    "let token: Token = lexer.next_token()?;",
    "password = models.CharField(max_length=128)",
    "url = base + '?token=' + token + '&password=' + pw",
    'f"password={password}&token={token}"',
    'printf("password: %s\\n", pw);',
    "sorted(rows, key=lambda row: row.sha256)",
    "secret = base64.b64decode(encoded)",
    "token = '('",
    'eos_token="</s>", pad_token="[PAD]"',
    "EOS_TOKEN=END",
    '{"token": "hello", "key": "user_id", "password": "Password"}',
    '{"password": "This field is required."}',
    "fetch(url, {credentials: 'include'})",
    "from huggingface_hub import hf_hub_download_with_retries",
    "npm_config_registry_mirror_url and sk_X509_EXTENSION_new_null",
    'LOGIN_SESSION_KEY = "account_login"',
    "def refresh(token: OAuth2Token, key: Ed25519Key):",
    "Auth = httpx2.Auth",
    "q.filter_by(access_token=token_string).first()",
    "ctx.access_token = instance",
    'fields = ("password", "password1")',
    'f"/used?user={user}&code={normalize(code)}"',
    'Client(api_key="fal-ai-api-key")',
    "Options to pass to `httpx2.request`.",
    'return {"refresh_token": token, "grant_type": "refresh_token"}',
    'keyring.set_password("system", user, password)',
    "The password policy is at https://example.com/d/Zx9Cv8Bn7Mm6Ll5Kk4/edit",
    "Request id Zx9Cv8Bn7Mm6Ll5Kk4 had a bad token",
    "proxy_pass http://app:8000;",
    "--- PASS: TestParse2 (0.00s)",
    # Placeholders and references
    "API_KEY=<your-api-key>",
    "API_KEY=<your-oauth2-client-key>",
    "Login: email / password",
    "API_KEY=your_api_key_here",
    "API key: YOUR_API_KEY",
    "OPENAI_API_KEY=sk-...",
    "OPENAI_API_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxx",
    "Password: ********",
    "PASSWORD=$DB_PASSWORD",
    "PASSWORD=${DB_PASSWORD}",
    "TOKEN=$(cat /run/token)",
    "token: ${{ secrets.GITHUB_TOKEN }}",
    'password: "{{ vault_password }}"',
    "PASSWORD=\nPORT=5432",
    "password: /run/secrets/db",
    "PASSWORD_FILE=/run/secrets/db",
    "postgres://user:${PASSWORD}@db/app",
    "Authorization: Bearer $TOKEN",
    "Authorization: Bearer <token>",
    "mysql --password PASSWORD",
    "Cookie: theme=dark",
    # Counts and identifiers
    "max_tokens: 400",
    "max_token=4096, token_count: 123456, tokens: 1,234,567",
    "password_min_length = 12",
    "pass: 1520, fail: 0",
    "key: ctrl+shift+p",
    "cache_key=3f786850e387550fdab836ed",
    "Fixed the token refresh in commit 3f786850e387550fdab836ed7e6dc881de23001b",
    "Invalid API key, request id req_011CUZx9Cv8Bn7Mm6Ll5",
    "https://example.com/?code=US&key=name",
    # Prose
    "The password is incorrect.",
    "The password is stored in the vault.",
    "The password is expired",
    "The password is 12 characters long",
    "The password is SHA-256 hashed, and the token is base64-encoded.",
    "The password is case-sensitive.",
    "Forgot your password? Reset it.",
    "I keep my password in 1Password",
    "Here is the secret: practice every day.",
    "The secret is patience.",
    "**Password:** required",
    "**Token:** a unit of text",
    "Password: at least 12 characters",
    "password: The user's password.",
    "Password: see the vault",
    "Use --password to give one",
    "Password reset: done",
    "Send the password to Alice.",
    "Pin requests==2.31.0 and pin version2",
    "It starts with -----BEGIN PRIVATE KEY----- and goes on",
    "| password | string | The user's password |",
    "| User | Password | Role |\n|---|---|---|\n| ann | unchanged | admin |",
    "| Token | Meaning |\n|---|---|\n| gray-100 | A colour |",
    "密码：请联系管理员",
    "密码是8位数字",
    "パスワードは必須です",
    "비밀번호를 입력하세요",
    "Das Passwort ist falsch.",
    "Пароль: неверный",
]


@pytest.mark.parametrize("marked", SECRETS, ids=lambda marked: marked[:60])
def test_the_secret_is_masked_and_nothing_else(marked):
    masked = re.sub("⟦.*?⟧", MASK, marked)
    assert redact(re.sub("[⟦⟧]", "", marked)) == masked
    assert redact(masked) == masked


@pytest.mark.parametrize("text", ORDINARY)
def test_a_label_without_a_secret_is_left_alone(text):
    assert redact(text) == text


def test_any_mixture_of_the_examples_is_redacted_once_and_for_all():
    chance = random.Random(0)
    pieces = [piece for text in SECRETS + ORDINARY for piece in re.split(r"[⟦⟧]|(?<=[ :=])", text[:200])]
    for _ in range(3000):
        once = redact("".join(chance.choices(pieces, k=chance.randint(2, 12))))
        assert redact(once) == once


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
