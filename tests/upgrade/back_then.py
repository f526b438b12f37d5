"""`manage.py` on a clock that is SECONDS_BEHIND, so that a recording's unfinished work has not yet expired."""

import os
from datetime import UTC, datetime, timedelta

from lifecycle import clock
from openclaw_web import cli

if __name__ == "__main__":
    behind = timedelta(seconds=float(os.environ["SECONDS_BEHIND"]))
    clock.now = lambda: datetime.now(UTC) - behind
    cli.main()
