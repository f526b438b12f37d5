"""Writes `REDIS_URL` so that Celery and redis-py read the same TLS options from it.

Left to itself, Celery verifies nothing unless the URL asks for it, nor if the request is misspelt. The two also differ
in the spellings that they take, and in which of two repeated options counts.
"""

import ssl
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

from django.core.exceptions import ImproperlyConfigured

_CERT_REQS = {"required": "required", "optional": "required", "none": "none"}  # a client cannot make it optional
_BOOLEANS = {"true": "true", "yes": "true", "1": "true", "false": "false", "no": "false", "0": "false"}


def with_tls_options(url: str) -> str:
    """A `rediss://` URL comes back verifying the certificate and the host name, unless it says not to."""
    url = url.replace(";", "%3B")  # Celery would take it for a list of URLs, and the options for the last one's
    parts = urlsplit(url)
    options = dict(parse_qsl(parts.query))
    if parts.scheme != "rediss":
        if any(name.startswith("ssl_") for name in options):
            raise ImproperlyConfigured("REDIS_URL has ssl_ options, so it must start with rediss://")
        return url
    options["ssl_cert_reqs"] = _choice(options, "ssl_cert_reqs", _CERT_REQS, "required")
    options["ssl_check_hostname"] = _choice(options, "ssl_check_hostname", _BOOLEANS, "true")
    if "ssl_ca_certs" in options:
        options["ssl_ca_certs"] = _ca_file(options["ssl_ca_certs"])
    return f"rediss://{parts.netloc}{parts.path}?{urlencode(options)}"


def skips_verification(url: str) -> bool:
    """Whether a URL from `with_tls_options` turns off either check."""
    options = dict(parse_qsl(urlsplit(url).query))
    return options.get("ssl_cert_reqs") == "none" or options.get("ssl_check_hostname") == "false"


def _choice(options: dict[str, str], name: str, spellings: dict[str, str], default: str) -> str:
    given = options.get(name, default)
    try:
        return spellings[given.lower().removeprefix("cert_")]
    except KeyError:
        allowed = " or ".join(dict.fromkeys(spellings.values()))
        raise ImproperlyConfigured(f"In REDIS_URL, {name} must be {allowed}, not {given!r}.") from None


def _ca_file(given: str) -> str:
    path = Path(given).expanduser()
    try:
        ssl.create_default_context(cafile=path)
    except ssl.SSLError:
        raise ImproperlyConfigured(f"In REDIS_URL, ssl_ca_certs: {path} holds no certificate in PEM form.") from None
    except OSError as error:
        raise ImproperlyConfigured(f"In REDIS_URL, ssl_ca_certs: cannot read {path}: {error.strerror}.") from None
    return str(path)
