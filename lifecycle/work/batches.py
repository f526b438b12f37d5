"""Rows are handled many at a time, and one bad row must not keep the rest from their turn."""

import logging
from collections.abc import Callable
from datetime import timedelta

from lifecycle import db

log = logging.getLogger(__name__)

PUT_OFF_FOR = timedelta(minutes=1)


def handle(ids: list[int], act: Callable[[list[int]], object], put_off: Callable[[int], object]) -> None:
    """`act` is a transaction. If it fails for any reason but an outage, each row gets one of its own."""
    try:
        if ids:
            act(ids)
    except db.OUTAGES:
        raise
    except Exception:
        if len(ids) == 1:
            log.exception("Row %s is put off for a minute", ids[0])
            put_off(ids[0])
        else:
            for pk in ids:
                handle([pk], act, put_off)
