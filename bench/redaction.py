"""Measures both of redaction's errors: the made-up secrets that it misses, and the real lines that it changes.

`python -m bench.redaction` prints those lines, to be read.
"""

import json
import subprocess
import sysconfig
import time
from collections import defaultdict
from pathlib import Path

from bench import credentials, scanners
from bench.common import environment_with
from lifecycle.core.redaction import redact

PEERS = ("kingfisher-secret-scanner==1.5.0", "betterleaks-py==2.0.0", "detect-secrets==1.5.0")
# Code and prose that are full of tokens, keys and passwords. No rule was written or changed to suit them.
HELD_OUT = (
    "django-oauth-toolkit==3.4.2",
    "fastapi-users==15.0.5",
    "ldap3==2.9.1",
    "parso==0.8.8",
    "python-gitlab==9.1.0",
)
SEED = 2
SKIPPED_FOLDERS = {"site-packages", "test", "tests", "idle_test", "pip", "setuptools", "pkg_resources"}


def is_masked(text, secret):
    """Whether no five characters in a row of the secret are left."""
    redacted, around = redact(text), text.replace(secret, "\0")
    pieces = (secret[start : start + 5] for start in range(len(secret) - 4))
    return not any(piece in redacted and piece not in around for piece in pieces)


def share(results):
    return f"{sum(results) / len(results):.1%} of {len(results):,}"


def secrets_found(forms, samples):
    by_kind = defaultdict(list)
    for kind, text, secret in samples:
        by_kind[kind].append(is_masked(text, secret))
    by_kind["all"] = [masked for results in by_kind.values() for masked in results]
    for kind, results in by_kind.items():
        yield f"Secrets masked in {forms}: {kind}", share(results), ""

    python, texts = environment_with(*PEERS) / "bin/python", json.dumps([text for _, text, _ in samples])
    for name in scanners.SCANNERS:
        printed = subprocess.check_output([python, "-I", scanners.__file__, name], input=texts, text=True)
        yield f"Secrets reported in {forms} by {name}", share(json.loads(printed)), ""


def corpora():
    held_out = environment_with(*HELD_OUT, dependencies=False)
    return {
        "the standard library": Path(sysconfig.get_path("stdlib")),
        "five held-out packages": next(held_out.glob("lib/*/site-packages")),
    }


def texts_in(folder):
    """Source, templates, translations and READMEs."""
    for path in sorted(folder.rglob("*")):
        wanted = path.suffix in (".py", ".md", ".html", ".po") or path.name == "METADATA"
        top = path.relative_to(folder).parts[0].partition("-")[0]
        if wanted and SKIPPED_FOLDERS.isdisjoint([top, *path.relative_to(folder).parts]):
            yield path.read_text(errors="replace")


def changed_lines(text):
    kept = set(redact(text).splitlines())
    return [line for line in text.splitlines() if line not in kept]


def lines_changed():
    for name, folder in corpora().items():
        texts = list(texts_in(folder))
        began = time.process_time()
        changed = sum(len(changed_lines(text)) for text in texts)
        speed = sum(map(len, texts)) / (time.process_time() - began) / 1e6
        lines = sum(text.count("\n") for text in texts)
        yield f"Lines changed in {name}", f"{changed:,} of {lines:,}, at {speed:.1f} million characters a second", ""


def run():
    yield from secrets_found("known forms", list(credentials.samples(SEED)))
    yield from secrets_found("held-out forms", list(credentials.held_out_samples(SEED)))
    yield from lines_changed()


if __name__ == "__main__":
    for folder in corpora().values():
        for text in texts_in(folder):
            for line in changed_lines(text):
                print(line.strip())
