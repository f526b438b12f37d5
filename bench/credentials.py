"""Made-up credentials, written the ways that people, models and programs write them."""

import base64
import itertools
import random
import string
import uuid

ALPHANUMERIC = string.ascii_letters + string.digits
WORDS = ["sunshine", "dragon", "maple", "tiger", "winter", "harbour", "monkey", "violet", "rocket", "coffee"]

# In a form, L is a label, N is a variable's name, and V is the value.
FORMS = {
    "prose": [
        "The {L} is {V}.",
        "Here's the {L}: {V}",
        "Your new {L} is: {V} (keep it safe)",
        "The {L} for the staging database is {V}, as before.",
        "I set the {L} to {V} and restarted it.",
        "Sign in as ops with {L} {V}",
        'my {L} was "{V}" last week',
        "{L} (production): {V}",
        "{L} - {V}",
        "{L} → {V}",
        "Use {V} as the {L}.",
        "Done. The {L} has been changed to `{V}`.",
        "{L}:\n{V}",
    ],
    "Markdown": [
        "**{L}:** {V}",
        "**{L}**: `{V}`",
        "- *{L}*: **{V}**",
        "1. __{L}:__ {V}\n2. Sign in",
        "> `{N}`: `{V}`",
        "### {L}\n\n`{V}`",
        "Your {L}:\n```text\n{V}\n```",
        "🔑 {L}: ||{V}||",
        "<b>{L}:</b> <code>{V}</code>",
    ],
    "tables": [
        "| {L} | {V} |",
        "| Field | Value |\n|---|---|\n| User | ops |\n| **{L}** | `{V}` |",
        "| Host | User | {L} |\n|:--|:--|:--|\n| db1 | ops | {V} |",
        "User | {L} | Role\n--- | --- | ---\nann | n/a | guest\nops | {V} | admin",
        "│ {L} │ {V} │",
        "user\t{L}\nops\t{V}",
        "user,{N}\nops,{V}",
    ],
    "files and commands": [
        "{N}={V}",
        "export {N}='{V}'",
        '{{"user": "ops", "{N}": "{V}"}}',
        "db:\n  {N}: {V}\n  port: 5432",
        '{N} = "{V}"',
        "[client]\n{N} = {V}",
        'const {N}: string = "{V}";',
        "os.environ['{N}'] = '{V}'",
        '$env:{N} = "{V}"',
        "<{N}>{V}</{N}>",
        "- name: {N}\n  value: {V}",
        "docker run -e {N}={V} app",
        "tool login --{N} '{V}' --verbose",
        "ENV {N} {V}",
        "define('{N}', '{V}');",
    ],
    "chat": [
        "All set! Log in as **ops** with the {L} **{V}** and change it soon.",
        "• {L}: {V}\n• Expires: Friday",
        "I generated a new {L} ({V}) and saved it.",
        "ok so the {L} should be {V} i think",
        "can you try {V} for the {L}?",
        "New {L} for Dana: {V}",
        "{L} ... {V}",
        "Q: what's the {L}?\nA: {V}",
        "## Access\n\n* **User** – ops\n* **{L}** – `{V}`",
        "- [x] Rotated the {L} (now `{V}`)",
        "> **{L}**\n> {V}",
        "_{L}_: <code>{V}</code>",
        "| # | Item | Value |\n|--:|---|---|\n| 1 | {L} | {V} |",
        "|| {L} || Host ||\n| {V} | db1 |",
        "+------+------+\n| user | {N} |\n+------+------+\n| ops | {V} |\n+------+------+",
        "{L}\t{V}",
        "2026-03-01 12:00:01 DEBUG login user=ops {N}={V} result=ok",
        "{{'{N}': '{V}', 'retries': 3}}",
        '{N} := "{V}"',
        "set {N}={V} && run.bat",
        "kubectl create secret generic app --from-literal={N}={V}",
        "curl -d '{N}={V}&user=ops' https://example.com/login",
        '<add key="{N}" value="{V}" />',
        "gh secret set {N} --body {V}",
        "    environment:\n      - {N}={V}",
        "账号 ops，{L} 是 {V}，登录后请修改。",
        "【{L}】{V}",
        "{L}は {V} に変更しました。",
        "새 {L}: {V} (공유 금지)",
        "Tu nuevo {L} es {V}.",
        "Account created ✅\nUsername: ops\n{L}: {V}\nURL: https://example.com",
        "The temporary {L} I made for you is **{V}** — it expires tomorrow.",
        "fyi {L} = {V}",
        "I tried the {L} {V} but it says unauthorized",
        "Copy this {L} now, it won't be shown again:\n\n    {V}",
        "old {L} stopped working, new one is {V}",
        "{V} <- that's the {L}",
        "Guest network: Lobby / {L}: {V}",
        "3) Paste `{V}` into the {L} field",
        "**{L}** (read-only): `{V}`",
        "- **Staging**\n  - {L}: `{V}`",
        "#### {L}: {V}",
        "<details><summary>{L}</summary>{V}</details>",
        "| Name | {L} | Notes |\n| :-: | :-: | :-: |\n| CI | **{V}** | rotate monthly |",
        "| `{N}` | `{V}` | Required |",
        "┌──────┬──────┐\n│ user │ {N} │\n├──────┼──────┤\n│ ops │ {V} │\n└──────┴──────┘",
        "user;{N};role\nops;{V};admin",
        "Error: login failed for user 'ops' using {L} '{V}'",
        "Config(host='db', {N}='{V}', port=5432)",
        'String {N} = "{V}";',
        "echo '{N}={V}' >> .env",
        "helm install app --set auth.{N}={V}",
        "git config --global service.{N} {V}",
        'variable "{N}" {{\n  default = "{V}"\n}}',
        "{N}: !!str {V}",
        "新的{L}已生成：{V}",
        "- **{L}**：`{V}`（请勿外传）",
        "{L}（本番）：{V}",
        "{L} 값은 {V} 입니다",
        "Voici ton {L} : {V}",
    ],
}
FOREIGN = {
    "password": [
        "密码：{V}",
        "数据库的密码是{V}，请保存好",
        "**密碼：**{V}",
        "パスワード：{V}",
        "パスワードは「{V}」です",
        "비밀번호: {V}",
        "비밀번호는 {V}입니다",
        "| 用户 | 密码 |\n|---|---|\n| ops | {V} |",
        "Das Passwort lautet {V}",
        "Mot de passe : {V}",
        "La contraseña es {V}",
        "Senha: {V}",
        "Пароль — {V}",
        "Hasło: {V}",
        "Mật khẩu là {V}",
        "كلمة المرور: {V}",
    ],
    "key": [
        "API密钥：{V}",
        "令牌为{V}。",
        "我的token是{V}请查收",
        "APIキーは{V}です",
        "アクセストークン＝{V}",
        "API 키: {V}",
        "API-Schlüssel: {V}",
        "Clé API : {V}",
        "Clave de API: {V}",
        "Токен: {V}",
    ],
}
# Written after the rules. After changing a rule to suit these, move them above and write a new set.
HELD_OUT_FORMS = [
    "Welcome aboard, Sam! Your {L} is `{V}` and your user is sam.",
    "The {L} in the vault reads {V}, but the app has another.",
    "here u go, {L} {V}",
    "I've reset it. The new {L}: **{V}**",
    "Their support sent this {L} yesterday: {V}",
    "Is {V} still the right {L}?",
    "{L} expired. Replaced with {V}",
    "Router\n  SSID ....... Home\n  {L} ... {V}",
    "Step 2: enter the {L} `{V}` and press Save.",
    "**Host:** db1 · **User:** ops · **{L}:** {V}",
    "1. **{L}** — {V}",
    "*{L}*\n```\n{V}\n```",
    "<li><strong>{L}</strong>: {V}</li>",
    "| Setting | Old | New |\n|---|---|---|\n| {L} | (unset) | {V} |",
    "| Env | {L} |\n|---|---|\n| prod | `{V}` |\n| dev | - |",
    "NAME      {N}\nops       {V}",
    '"user","{N}"\n"ops","{V}"',
    "INFO connecting with {{user: ops, {N}: {V}}}",
    'client.login({{ user: "ops", {N}: "{V}" }})',
    'let {N} = String::from("{V}");',
    "sudo {N}={V} ./deploy.sh",
    "heroku config:set {N}={V} -a shop",
    "npm config set {N} {V}",
    "+{N}={V}\n-DEBUG=1",
    "data:\n  {N}: >-\n    {V}",
    "你的{L}是：{V}，别告诉别人",
    "| 项目 | 值 |\n|---|---|\n| {L} | {V} |",
    "{L}を{V}に設定してください",
    "{L}는 `{V}` 이에요",
    "Dein neues {L} ist {V}",
]
UNLABELLED = ["Try {V} instead.", "请用{V}登录", "`{V}`", "401 for ({V})", "これ{V}", '["{V}"]']
LABELS = {
    "password": ["password", "Password", "admin password", "passphrase", "Wi-Fi password"],
    "key": ["API key", "API Key", "access token", "Token", "client secret", "secret key"],
}
NAMES = {
    "password": ["password", "DB_PASSWORD", "adminPassword", "smtp_pass", "passwd"],
    "key": ["api_key", "apiKey", "GITHUB_TOKEN", "client_secret", "AWS_SECRET_ACCESS_KEY", "auth-token"],
}


def characters(chance, length, alphabet=ALPHANUMERIC):
    return "".join(chance.choices(alphabet, k=length))


def random_key(chance):
    return chance.choice(
        [
            characters(chance, chance.randint(16, 48)),
            chance.randbytes(chance.choice([16, 20, 32])).hex(),
            base64.b64encode(chance.randbytes(chance.choice([24, 30, 32]))).decode(),
            base64.urlsafe_b64encode(chance.randbytes(33)).decode(),
            str(uuid.UUID(bytes=chance.randbytes(16))),
            f"{chance.randbytes(16).hex()}.{characters(chance, 16)}",
            ".".join(characters(chance, chance.randint(4, 14)) for _ in range(4)),
        ]
    )


def random_password(chance):
    return characters(chance, chance.randint(10, 20), chance.choice([ALPHANUMERIC, ALPHANUMERIC + "!@#$%^&*-_+?"]))


def human_password(chance):
    word, other = chance.sample(WORDS, 2)
    return chance.choice(
        [
            f"{word}{chance.randint(1, 999)}",
            f"{word.title()}{chance.randint(1970, 2030)}!",
            f"{word.title()}@{chance.randint(100, 999)}",
            f"{word}-{other}-{chance.randint(10, 99)}",
            f"{word.title()}_{other}{chance.randint(1, 9)}",
            characters(chance, 8, string.digits),
        ]
    )


def plain_word(chance):
    return "".join(chance.sample(WORDS, chance.randint(1, 2)))


def vendor_key(chance):
    def part(length):
        return characters(chance, length)

    return chance.choice(
        [
            f"sk-proj-{part(20)}_{part(40)}-{part(12)}",
            f"sk-ant-api03-{part(93)}AA",
            f"sk-or-v1-{chance.randbytes(32).hex()}",
            f"sk-sp-{part(1)}.{part(7)}.{part(4)}.{part(40)}",
            f"sk_live_{part(24)}",
            f"ghs_{part(36)}",
            f"glpat-{part(27)}.01.{part(9).lower()}",
            f"xoxb-{chance.randrange(10**12)}-{chance.randrange(10**12)}-{part(24)}",
            f"AIzaSy{part(33)}",
            f"ya29.{part(80)}",
            f"eyJ{part(17)}.eyJ{part(60)}.{part(43)}",
            f"hvs.{part(90)}",
            f"dop_v1_{chance.randbytes(32).hex()}",
            f"nvapi-{part(64)}",
        ]
    )


VALUES = {
    "random keys": ("key", random_key),
    "random passwords": ("password", random_password),
    "human passwords": ("password", human_password),
    "passwords of plain words": ("password", plain_word),
}


def held_out_samples(seed, each=20):
    """Yield the same as `samples`, in forms that the rules were not written for."""
    chance = random.Random(seed)
    for kind, (label, make) in VALUES.items():
        for form in HELD_OUT_FORMS * each:
            yield kind, *_written(chance, form, label, make)


def _written(chance, form, label, make):
    value = make(chance)
    return form.format(L=chance.choice(LABELS[label]), N=chance.choice(NAMES[label]), V=value), value


def samples(seed, each=20):
    """Yield the kind of value, the text and the secret in it."""
    chance = random.Random(seed)
    for kind, (label, make) in VALUES.items():
        for form in list(itertools.chain(*FORMS.values(), FOREIGN[label])) * each:
            yield kind, *_written(chance, form, label, make)
    for form in UNLABELLED * each * 4:
        value = vendor_key(chance)
        yield "vendors' keys with no label", form.format(V=value), value
