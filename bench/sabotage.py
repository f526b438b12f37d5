"""`manage.py` with one safeguard taken out, to show that the chaos run notices.

python -m bench.sabotage SAFEGUARD COMMAND...
"""

import os
import secrets
import sys

import django

from openclaw_web.cli import main


def without_nonces():
    from narration import attempts

    attempts._nonce = lambda delivery: secrets.token_hex(8)


def without_the_sweep():
    from lifecycle.background import sweeps
    from narration import dispatch

    sweeps.registered[:] = [entry for entry in sweeps.registered if entry.look is not dispatch.find_overlooked]


SAFEGUARDS = {"nonce": without_nonces, "sweep": without_the_sweep}

if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "openclaw_web.settings"
    django.setup()
    SAFEGUARDS[sys.argv.pop(1)]()
    main()
