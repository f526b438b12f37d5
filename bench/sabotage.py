"""`manage.py` with one safeguard taken out, to show that the chaos run notices.

python -m bench.sabotage SAFEGUARD COMMAND...
"""

import os
import secrets
import sys

import django

from openclaw_web.cli import main


def without_nonces():
    from narration.delivery import attempts

    attempts._nonce = lambda delivery: secrets.token_hex(8)


def without_periodic_checks():
    from lifecycle.work import schedule
    from narration import tasks

    schedule.registered[:] = [entry for entry in schedule.registered if entry.check is not tasks.enqueue_overdue]


def without_alert_retries():
    from feed.alerts.sender import Alerting

    record = Alerting.record_result
    Alerting.record_result = lambda self, row, request, result: record(self, row, request, "")


SAFEGUARDS = {"alert-retries": without_alert_retries, "nonce": without_nonces, "periodic": without_periodic_checks}

if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "openclaw_web.settings"
    django.setup()
    SAFEGUARDS[sys.argv.pop(1)]()
    main()
