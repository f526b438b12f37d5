"""Finds the words and names that announce a credential, and says how surely each one does."""

import re
from enum import Enum, auto
from typing import NamedTuple

from lifecycle.core.redaction.values import is_random


class Kind(Enum):
    PASSWORD = auto()  # a person may have chosen it, so it can be any word
    KEY = auto()  # api_key, client secret, access token
    TOKEN = auto()  # often something else: a lexer's token, a render pass
    VAGUE = auto()  # mostly something else: a dictionary's key


class Label(NamedTuple):
    start: int  # of the whole name, as in `DB_PASSWORD`
    end: int
    kind: Kind


def _each(kind: Kind, stems: str) -> dict[str, Kind]:
    return {stem.strip(): kind for stem in stems.split(",")}


_STEMS = {
    **_each(
        Kind.PASSWORD,
        """password, passwd, passphrase, pass phrase, passcode, pwd, psk, requirepass, sshpass, seed phrase,
        recovery phrase, ｐａｓｓｗｏｒｄ,
        密码, 密碼, 口令, パスワード, パスフレーズ, 暗証番号, 비밀번호, 비밀 번호, 비번, 암호, 패스워드,
        passwort, kennwort, mot de passe, contraseña, contrasena, senha, palavra-passe, wachtwoord, lösenord, passord,
        adgangskode, salasana, hasło, haslo, heslo, jelszó, parola, parolă, şifre, пароль, пароля, парола, лозинка,
        κωδικός πρόσβασης, kata sandi, kata laluan, mật khẩu, รหัสผ่าน, पासवर्ड, كلمة المرور, كلمة السر, رمز عبور,
        סיסמה, סיסמא""",
    ),
    **_each(
        Kind.KEY,
        """secret, apikey, accesskey, secretkey, privatekey, accountkey, appkey, authtoken, accesstoken, apitoken,
        密钥, 密鑰, 秘钥, 金鑰, 私钥, 令牌, 權杖, シークレット, 秘密鍵, apiキー, api キー, アクセスキー, 시크릿, 비밀키,
        api 키, api키, api-schlüssel, clé api, clé d'api, clé d’api, clé secrète, clave api, clave de api,
        clave secreta, chave api, chave de api, chave da api, chiave api, klucz api, ключ api, api-ключ, api ключ,
        api anahtarı""",
    ),
    **_each(
        Kind.TOKEN,
        """token, credential, credentials, creds, pass, pw, recovery code, backup code, access code,
        clave, jeton, токен, トークン, 토큰, 凭证, 憑證""",
    ),
    **_each(
        Kind.VAGUE,
        """key, auth, sessionid, schlüssel, clé, chave, chiave, sleutel, klucz, ключ, секрет, キー, 키, مفتاح""",
    ),
}
_STEM = re.compile("|".join(sorted(map(re.escape, _STEMS), key=len, reverse=True)))
# These are parts of other words too: "monkey", "bypass", "enclave".
_WHOLE_WORDS = frozenset({"key", "pass", "pw", "auth", "clé", "clave", "psk", "creds"})

# The word before "key", "token" or "pass" can settle what it is.
_SECRET_QUALIFIERS = frozenset(
    """
    api access secret private auth bot bearer refresh client app session license licence signing encryption master
    admin account service subscription webhook oauth jwt personal deploy recovery shared security gateway
    """.split()  # noqa: SIM905
)
_PASSWORD_QUALIFIERS = frozenset(
    "db database smtp imap mail email ftp ssh sql mysql pg redis admin root user wifi login auth my".split()  # noqa: SIM905
)
_ORDINARY_QUALIFIERS = frozenset(
    """
    public pub publishable primary foreign sort cache partition idempotency row object s3 host gpg pgp lookup dedup
    eos bos pad unk sep cls mask stop start end next page continuation design cancellation proxy fastcgi uwsgi
    """.split()  # noqa: SIM905
)
# `API_KEY_PROD` is a key, and `API_KEY_ID` is not. With any other ending it may be.
_SECRET_ENDING = re.compile(
    r"(?:[_-]?(?:\d+|base|value|prod|production|staging|dev|test|live|new|old|admin|root|confirm|confirmation))+"
)
_ORDINARY_ENDING = re.compile(r"(?:id|ids|name|file|path|dir|url|uri|type|hash|sha\d*|digest|fingerprint|arn|ref)$")

_NAME_START = re.compile(r"[A-Za-z\d_.-]{0,60}")  # read backwards
_NAME_END = re.compile(r"(?:[A-Za-z\d]|[_-]+(?=[A-Za-z\d])){0,40}")
_LAST_WORD = re.compile(r"[ _-]?(?:[a-z]+[A-Z]?|[A-Z\d]+[a-z]?)")  # read backwards
_LONGEST_NAME = 60


def find(text: str) -> list[Label]:
    """List the labels in the text, in order."""
    lowered = text.replace("İ", "i").lower()  # the one letter whose lower case is longer
    labels: list[Label] = []
    for stem in _STEM.finditer(lowered):
        if label := _label(text, *stem.span(), stem[0]):
            if labels and labels[-1].end == label.end:  # two stems in one name, as in `secret_key`
                earlier = labels.pop()
                label = label._replace(kind=min(earlier.kind, label.kind, key=lambda kind: kind.value))
            labels.append(label)
    return labels


def _label(text: str, start: int, end: int, stem: str) -> Label | None:
    if stem in _WHOLE_WORDS and not _starts_a_word(text, start):
        return None
    kind = _STEMS[stem]
    if not stem.isascii():  # a value may follow such a label with nothing between
        return Label(start, end, kind)

    ending = _matched(_NAME_END, text[end : end + _LONGEST_NAME])
    backwards = text[max(0, start - _LONGEST_NAME) : start][::-1]
    qualified = _qualified(kind, stem, _matched(_LAST_WORD, backwards)[::-1].strip(" _-").lower())
    if qualified is None or _ORDINARY_ENDING.search(ending.lower()):
        return None
    if ending and not _SECRET_ENDING.fullmatch(ending.lower()):
        if ending[0].islower() and ending != "s":  # another word, such as "tokenizer"
            return None
        qualified = Kind.VAGUE
    label = Label(start - len(_matched(_NAME_START, backwards)), end + len(ending), qualified)
    if stem in _WHOLE_WORDS and label.end - label.start > 30 and is_random(text[label.start : label.end]):
        return None  # Base64 holds short words by chance
    return label


def _qualified(kind: Kind, stem: str, qualifier: str) -> Kind | None:
    """The label's kind, given the word before it, or None if that makes it no label."""
    if stem in ("pass", "pw") and qualifier in _PASSWORD_QUALIFIERS:
        return Kind.PASSWORD
    if stem == "pass" and qualifier == "to":  # the verb
        return None
    if stem == "key" and qualifier == "session":  # mostly the name of an entry in a session
        return Kind.VAGUE
    if stem in ("key", "token") and qualifier in _SECRET_QUALIFIERS:
        return Kind.KEY
    if stem in ("key", "token", "pass") and qualifier in _ORDINARY_QUALIFIERS:
        return None
    if stem == "secret" and qualifier in ("a", "the", "my", "our", "your"):
        return Kind.TOKEN
    return kind


def _starts_a_word(text: str, start: int) -> bool:
    before = text[start - 1 : start]
    if not (before.isascii() and before.isalpha()):
        return True
    return before.islower() and text[start].isupper()


def _matched(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.match(text)
    return found[0] if found else ""
