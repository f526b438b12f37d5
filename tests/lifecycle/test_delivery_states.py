"""The delivery state machine, as a table and as properties."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lifecycle.core.delivery import RETRY_FOR, TRANSITIONS, Phase, Step, Trigger, advance

NOW = datetime(2026, 3, 1, tzinfo=UTC)
IN_DOUBT = ("server_error", "no_response", "reported_failed", "reported_unknown")


@dataclass
class Row:
    phase: str = Phase.UNROUTED
    reason: str = ""
    message_ids: list = field(default_factory=list)
    arrived: int = 0
    unconfirmed_since: datetime | None = None
    report_deadline: datetime | None = None
    expires_at: datetime | None = None
    settled_at: datetime | None = None


def after(script):
    """Each word is a trigger. One that ends in `!` asks for a rescue."""
    row = Row()
    for number, word in enumerate(script.split()):
        name = word.rstrip("!")
        ids = (str(number),) if name.endswith("arrived") else ()
        sent_at = NOW if name in IN_DOUBT else None
        advance(row, Step(Trigger(name), name, ids, number, sent_at, rescue=word != name), NOW)
    return row


@pytest.mark.parametrize(
    ("script", "phase", "state"),
    [
        ("hold", "unrouted", "pending"),
        ("hold give_up", "failed", "failed"),
        ("withhold", "withheld", "withheld"),
        ("withhold send check", "withheld", "withheld"),
        ("send part_arrived", "queued", "pending"),
        ("send part_arrived arrived", "delivered", "delivered"),
        ("send part_arrived give_up", "partial", "partial"),
        ("send not_sent give_up", "failed", "failed"),
        ("send server_error", "retrying", "pending"),
        ("send server_error give_up", "failed", "failed"),
        ("send no_response", "unconfirmed", "unknown"),
        ("send no_response server_error not_sent give_up", "unknown", "unknown"),
        ("send no_response no_copy give_up", "failed", "failed"),
        ("send no_response unverifiable no_response", "repeating", "unknown"),
        ("send no_response give_up send", "unknown", "unknown"),
        ("send no_response give_up check", "unconfirmed", "unknown"),
        ("send reported_failed", "queued", "pending"),
        ("presumed", "awaiting_report", "pending"),
        ("presumed reported_failed arrived", "delivered", "delivered"),
        ("reported_failed!", "retrying", "pending"),
        ("reported_failed! give_up", "failed", "failed"),
        ("reported_unknown! give_up", "unknown", "unknown"),
    ],
)
def test_each_script_ends_in_its_phase(script, phase, state):
    row = after(script)
    assert (row.phase, Phase(row.phase).state) == (phase, state)


def test_the_last_obstacle_stays_in_view_until_something_arrives():
    assert after("send server_error no_copy").reason == "server_error"
    assert after("send not_sent give_up send").reason == "give_up"


def test_a_send_stays_unconfirmed_until_the_chat_has_answered_for_it():
    assert after("send no_response not_sent").unconfirmed_since == NOW
    assert after("send no_response no_copy").unconfirmed_since is None
    assert after("send no_response part_arrived").unconfirmed_since is None


def test_every_phase_has_a_row_and_can_be_reached():
    assert set(TRANSITIONS) == set(Phase)
    assert {phase for row in TRANSITIONS.values() for phase in row.values()} | {Phase.PARTIAL} == set(Phase)


@given(st.lists(st.sampled_from([*Trigger, "reported_failed!", "reported_unknown!"]), max_size=12))
def test_the_columns_agree_with_the_phase_after_any_triggers(words):
    row = after(" ".join(words))
    phase = Phase(row.phase)
    assert (row.settled_at is not None) == phase.is_settled
    assert not phase.is_sending or row.expires_at == NOW + RETRY_FOR
    assert phase != Phase.PARTIAL or row.message_ids
