"""Words that follow a label in ordinary text, and so are not taken for a password."""

import re

# Nobody's password, even between quotes.
NO_VALUE = frozenset(
    """
    none null nil nan undefined true false yes no on off n/a na tbd todo unset empty blank hidden masked redacted
    removed omitted required optional missing invalid unknown str string bytes int integer bool boolean number text
    any object placeholder include omit same-origin
    """.split()  # noqa: SIM905
)

_GRAMMAR = """
    a an the this that these those it its i you he she we they me him her us them my your his our their mine yours ours
    theirs is are was were be been am do does did has have had can will may must should would could not and or but if so
    as at by for from in into of to with up out over down about above below here there where when what which who why how
    now then again also too very just only still yet never always often ever already all both each some one two other
    another such same either neither more less most enough something anything nothing everything whatever else
    somewhere elsewhere inside within today tomorrow yesterday soon later first last next please thanks see use enter
"""
_STATES = """
    okay fine good bad great wrong right correct incorrect valid weak strong short long simple easy hard safe unsafe
    secure insecure private public plain clear new old fresh stale current different unique random common complex
    set reset sent lost gone done kept known shown given taken stolen broken chosen written forgotten read found left
    made put held built split cut ready present absent blank void dead live due case-sensitive sensitive important
    necessary mandatory temporary permanent obsolete legacy default auto automatic dynamic static constant identical
    similar better best worse worst longer shorter stronger weaker large small big high low medium full free open
    active inactive insufficient sufficient equal zero mismatch match error failure fail success ok unchanged expire
    garbage rubbish trash junk safer easier harder lowercase uppercase numeric alphanumeric plaintext cleartext
    requerida obligatoria incorrecta requis obligatoire erforderlich falsch leer keine obrigatoria
"""
_CODE = """
    self cls value values val var arg args kwargs opt opts option options param params data input output result
    response request config conf settings env environ ctx context item entry line row field form name user username
    login email account host prompt func function fn def lambda await async yield return raise throw const let typeof
    import class type varchar char byte dict list tuple array map unicode float double long foo bar baz tmp temp buf
    buffer raw hash digest salt file path url stdin callback continue break example ask change manager policy vault
    keychain keyring bcrypt scrypt hex ascii json jwt bearer basic oauth uuid rsa
"""
_COMMON = NO_VALUE | frozenset(f"{_GRAMMAR} {_STATES} {_CODE}".split())

_ADJECTIVE = re.compile(r"[a-z]{2,}(?:ed|ing|ly|[ai]ble|less|ful|ous|ive|ial|ical|tion|sion)")
_TECHNICAL = re.compile(
    r"""(?: (?:hmac|scram)-?+ )?+
        (?: sha|md|aes|rsa|des|base|utf|iso|latin|argon|pbkdf|blake|ed|x|[hre]s|oauth|pkcs|tls|ssl|rfc|cve|erc|ipv|v
          | u?int|float|[uif]|python|win|cp
        ) [-#]?+ \d{1,5}+ (?:id|url|[a-z])?+ (?:[-.](?:[a-z]{1,9}+|\d{1,6}+|sha\d{1,3}+)){0,3}+
      | 1password | 2fa
    """,
    re.VERBOSE,
)


def is_technical(word: str) -> bool:
    """Whether this names an algorithm, an encoding or a standard, such as `SHA-256`."""
    return bool(_TECHNICAL.fullmatch(word.lower()))


def has_common_part(name: str) -> bool:
    """Whether a name such as `hashedPassword` or `user_input` has a common word in it."""
    return any(is_common(part) for part in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))


def is_common(word: str) -> bool:
    """Whether this is a word of grammar, a state that a password can be in, or a usual name in code."""
    word = word.lower()
    last = word.rpartition("-")[2]
    return len(word) < 4 or word in _COMMON or last in _COMMON or bool(_ADJECTIVE.fullmatch(last))
