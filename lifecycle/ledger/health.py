"""Whether a source is alive, and what its death or restart means for its open turns and runs."""

from datetime import datetime, timedelta

from lifecycle.core import events, folding
from lifecycle.core.moments import is_after
from lifecycle.core.states import ActivityKind, IncidentKind, Resolution
from lifecycle.ledger import incidents, jobs
from lifecycle.ledger.ledger import Ledger

BEATS_MISSED = 3
# OpenClaw resumes interrupted work within a minute of starting.
RESUME_WITHIN = timedelta(minutes=3)
# While it holds a connection, a busy source may be silent for a minute. Without it, three seconds are enough.
HELD_BEAT_SECONDS, LOST_BEAT_SECONDS = 20, 1

_MISSING_MESSAGES = {IncidentKind.TURN_UNDELIVERED, IncidentKind.DELIVERY_FAILED, IncidentKind.DELIVERY_DELAYED}


def hear(ledger: Ledger, beat: events.Heartbeat | None = None) -> None:
    """Note a sign of life, which is a heartbeat or any other event."""
    source = ledger.source
    is_from_earlier_process = beat and beat.at and beat.boot != source.boot and is_after(source.beat_at, beat.at)
    if beat is None or is_from_earlier_process:
        _alive(ledger, "")
        return
    if not source.connection:
        source.beat_seconds = beat.every
    source.beat_at = beat.at
    _alive(ledger, beat.boot, beat.at)


def connected(ledger: Ledger, connection: str, boot: str) -> None:
    ledger.source.connection, ledger.source.beat_seconds = connection, HELD_BEAT_SECONDS
    _alive(ledger, boot)


def disconnected(ledger: Ledger, connection: str) -> None:
    source = ledger.source
    if source.connection == connection:
        source.connection, source.beat_seconds = "", LOST_BEAT_SECONDS
        if not source.down_since:
            expect_beat(ledger)


def expect_beat(ledger: Ledger) -> None:
    if seconds := ledger.source.beat_seconds:
        ledger.source.due_at = ledger.now + timedelta(seconds=seconds * BEATS_MISSED)


def declare_down(ledger: Ledger) -> None:
    source = ledger.source
    source.down_since, source.due_at, source.is_boot_in_doubt = ledger.now, None, True
    ledger.add_activity(ActivityKind.SOURCE_DOWN, f"{source.name} is down")
    outage = incidents.outage(ledger)
    incidents.open_incident(ledger, IncidentKind.SOURCE_DOWN, outage, f"{source.name} is down.", cause=outage)
    for turn in ledger.open_turns():
        folding.interrupt(turn.record, resume_by=None)


def retire(ledger: Ledger) -> None:
    """Expect nothing more of a source, its turns or its jobs. Any event from it brings it back."""
    source = ledger.source
    source.retired_at = source.retired_at or ledger.now
    source.down_since = source.due_at = source.beat_seconds = None
    source.connection = ""
    for turn in ledger.open_turns():
        folding.interrupt(turn.record, resume_by=ledger.now)
    jobs.suspend(ledger)
    incidents.resolve(ledger, Resolution.HANDLED, source=source, kind__in=set(IncidentKind) - _MISSING_MESSAGES)
    ledger.change.incidents = True


def _alive(ledger: Ledger, boot: str, booted_by: datetime | None = None) -> None:
    """`booted_by` is a time on the source's clock at which the process `boot` was running."""
    source = ledger.source
    restarted = bool(boot and source.boot) and boot != source.boot
    if restarted or source.down_since or (boot and source.is_boot_in_doubt):
        for turn in ledger.open_turns():
            if boot and boot == source.boot and not turn.record.killed:
                folding.carry_on(turn.record, ledger.now)  # the same process: it was only cut off from us
            elif booted_by and turn.record.last_at > booted_by and not turn.record.interrupted:
                continue  # the new process has worked on it, and its heartbeat is merely late
            elif turn.record.interrupted or not source.down_since:
                folding.interrupt(turn.record, ledger.now + RESUME_WITHIN)
                turn.record.killed |= restarted
    if restarted:
        jobs.interrupt(ledger, booted_by)
    if boot:
        source.boot, source.is_boot_in_doubt = boot, False
    if source.down_since:
        ledger.add_activity(ActivityKind.SOURCE_UP, f"{source.name} is back")
        incidents.end_cause(ledger, IncidentKind.SOURCE_DOWN, incidents.outage(ledger))
    if source.retired_at:
        source.retired_at = None
        jobs.resume(ledger)
    source.heard_at, source.down_since = ledger.now, None
    expect_beat(ledger)
