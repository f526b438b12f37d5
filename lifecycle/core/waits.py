"""How events begin and end the waits of the main agent or a sub-agent. `Actor.waiting` reads the result."""

from datetime import datetime

from lifecycle.core import approvals, events
from lifecycle.core.facts import Actor, CallFacts
from lifecycle.core.moments import latest


def begin(actor: Actor, event: events.Waiting, at: datetime) -> None:
    named = _call_to_approve(actor, event)
    if actor.waiting_at is None or (at, event.on) > (actor.waiting_at, actor.waiting_on):
        actor.waiting_at, actor.waiting_on = at, event.on
        actor.waiting_call, actor.waiting_until = named, event.expires_at
    if named:
        actor.call_waits = approvals.ask(actor.call_waits, named, at, event.expires_at)
    elif event.on != "approval":  # it has moved on from its calls
        end_approvals(actor, at)


def end(actor: Actor, call: str, at: datetime) -> None:
    """End the wait of this call, or with no `call` every wait."""
    may_mean_own_wait = not actor.waiting_call and not approvals.was_asked(actor.call_waits, call)
    if not call or may_mean_own_wait:
        actor.worked_at = latest(actor.worked_at, at)
    if call:
        actor.call_waits = approvals.settle(actor.call_waits, call, at)
    else:
        end_approvals(actor, at)


def end_approvals(actor: Actor, at: datetime) -> None:
    """End the waits that name a call, even if that call is still running."""
    actor.waits_ended_at = latest(actor.waits_ended_at, at)


def follow_call(actor: Actor, call: CallFacts) -> None:
    """Bring the actor's wait for a call, if it has one, into line with what is known of the call."""
    if call.key not in actor.call_waits:
        return
    if call.ended_at:
        actor.call_waits = approvals.end(actor.call_waits, call.key, call.ended_at)
    elif call.started_at:
        actor.call_waits = approvals.start(actor.call_waits, call.key, call.started_at)


def _call_to_approve(actor: Actor, event: events.Waiting) -> str:
    if event.on != "approval":
        return ""
    if not event.call and actor.running_calls == 1 and len(known := actor.approvals) == 1:
        return known[0].call  # the same wait, reported again
    return event.call
