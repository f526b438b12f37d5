"""Compares what a chat shows for a turn with what it should show, and lists the calls that would close the gap."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from lifecycle.core.moments import latest
from lifecycle.core.receipt import receipt
from lifecycle.core.settings import DEFAULTS, Settings
from lifecycle.core.states import TROUBLED, WORKING, TurnState
from narration.core import drafts
from narration.core.calls import Call, Failure, backoff
from narration.core.drafts import Presence, TurnSnapshot

GIVE_UP_AFTER = timedelta(days=1)


@dataclass(frozen=True, slots=True)
class Style:
    """How one platform shows a turn."""

    working: str = "⏳"
    done: str = "✅"
    trouble: str = "⚠️"
    stalled: str = ""  # for a timeout, if not `trouble`
    one_reaction: bool = False  # a new reaction replaces the bot's last
    collapses: bool = False  # a finished draft is edited down to the receipt, not deleted
    small_print: str = "_{}_"  # Markdown around the receipt
    repeat_safe_for: timedelta = timedelta(0)  # how long a repeated nonce returns the first message


@dataclass(slots=True)
class ChatState:
    """What we know the chat to show. A call is noted here before it is made, so a crash leaves a trace of it."""

    message: str = ""
    text: str = ""
    gist: str = ""
    edited_at: datetime | None = None
    edits: int = 0
    generation: int = 0  # each draft that is posted has its own nonce
    unconfirmed_since: datetime | None = None  # a draft may have been posted without our learning its id
    dismissed: bool = False
    reactions: dict[str, dict[str, bool]] = field(default_factory=dict)  # message, emoji: surely there, or perhaps
    phase: str = ""  # "working", or else the turn's state
    refused: set[str] = field(default_factory=set)  # steps not to try again in this phase
    failing: dict[str, tuple[datetime, datetime]] = field(default_factory=dict)  # lane: since when, and the next try


@dataclass(frozen=True, slots=True)
class Step:
    call: Call
    message: str = ""
    content: str = ""  # the draft's text, or an emoji
    gist: str = ""
    not_before: datetime | None = None

    @property
    def lane(self) -> str:
        """A failing draft does not hold up the reactions, nor they it."""
        return "reactions" if self.call in (Call.REACT, Call.UNREACT) else "draft"

    @property
    def name(self) -> str:
        return f"{self.call} {self.message} {self.content if self.lane == 'reactions' else ''}"


@dataclass(frozen=True, slots=True)
class Plan:
    steps: list[Step]  # the most important first
    changes_at: datetime | None

    def with_edits_after(self, moment: datetime) -> "Plan":
        steps = [
            replace(step, not_before=latest(step.not_before, moment)) if step.call == Call.EDIT else step
            for step in self.steps
        ]
        return Plan(steps, self.changes_at)

    def due(self, now: datetime) -> datetime | None:
        times = [latest(step.not_before, now) for step in self.steps]
        return min(filter(None, [*times, self.changes_at]), default=None)


def plan(
    turn: TurnSnapshot, messages: Mapping[str, Collection[str]], chat: ChatState, style: Style, now: datetime
) -> Plan:
    """`messages` has each request's id, with the states of this bot's other turns that took it up too."""
    phase = "working" if turn.state in WORKING else turn.state
    if phase != chat.phase:  # an answer reopens an archived thread, so what was refused may now work
        chat.phase, chat.refused = phase, set()
    wanted = drafts.wanted(turn, now)
    reactions = [
        step for message, others in messages.items() for step in _reaction_steps(turn, message, others, chat, style)
    ]
    additions = [step for step in reactions if step.call == Call.REACT]
    removals = [step for step in reactions if step.call == Call.UNREACT]
    steps = [*additions, *_draft_steps(turn, wanted, chat, style, now), *removals]
    return Plan([_paced(step, chat) for step in steps if step.name not in chat.refused], wanted.changes_at)


def begin(chat: ChatState, step: Step, now: datetime) -> None:
    if step.lane == "reactions":
        chat.reactions.setdefault(step.message, {})[step.content] = False
    elif step.call == Call.SEND:
        chat.text, chat.gist, chat.unconfirmed_since = step.content, step.gist, chat.unconfirmed_since or now
    elif step.call == Call.EDIT:
        chat.text = ""


def succeed(chat: ChatState, step: Step, style: Style, found: str | None, now: datetime) -> None:
    """`found` is the id that a send or a search gave: empty if there is none, None if nobody can tell."""
    chat.failing.pop(step.lane, None)
    match step.call:
        case Call.REACT:
            others = {} if style.one_reaction else chat.reactions[step.message]
            chat.reactions[step.message] = {**others, step.content: True}
        case Call.UNREACT:
            del chat.reactions[step.message][step.content]
        case Call.SEND | Call.READ:
            # Where a lost draft cannot be found, posting another could leave two.
            chat.message, chat.dismissed, chat.unconfirmed_since, chat.edited_at = found or "", found is None, None, now
        case Call.EDIT:
            chat.text, chat.gist, chat.edited_at, chat.edits = step.content, step.gist, now, chat.edits + 1
        case Call.DELETE:
            _forget_draft(chat)


def fail(chat: ChatState, step: Step, failure: Failure, now: datetime, *, was_unconfirmed: bool) -> None:
    """`was_unconfirmed` says whether an earlier send was already unconfirmed when this call began."""
    if step.call == Call.SEND and not (was_unconfirmed or failure.may_have_landed):
        chat.unconfirmed_since = None
    since = chat.failing.get(step.lane, (now, now))[0]
    if failure == Failure.LIMITED:
        return  # the pause is kept for the whole chat
    if failure.passes and now - since < GIVE_UP_AFTER:
        chat.failing[step.lane] = since, now + backoff(now - since)
        return
    chat.failing.pop(step.lane, None)
    if step.call == Call.READ:
        chat.dismissed, chat.unconfirmed_since = True, None
    elif step.lane == "draft" and failure == Failure.GONE:
        _forget_draft(chat)
        chat.dismissed = step.call != Call.DELETE  # someone removed it, and should not have to again
    else:
        chat.refused.add(step.name)
    if step.lane == "reactions" and (step.call == Call.REACT or failure == Failure.GONE):
        del chat.reactions[step.message][step.content]


def _forget_draft(chat: ChatState) -> None:
    chat.message, chat.text, chat.gist, chat.unconfirmed_since = "", "", "", None
    chat.generation += 1


def _paced(step: Step, chat: ChatState) -> Step:
    if step.lane not in chat.failing:
        return step
    _, next_try = chat.failing[step.lane]
    return replace(step, not_before=latest(step.not_before, next_try))


def _reaction_steps(
    turn: TurnSnapshot, message: str, others: Collection[str], chat: ChatState, style: Style
) -> Iterator[Step]:
    emoji, present = _emoji(turn.state, turn.settings, style), chat.reactions.get(message, {})
    if message in turn.earlier_requests and any(sure and shown != style.working for shown, sure in present.items()):
        return  # it keeps the outcome that it had when the next request reopened the turn
    for theirs in {_emoji(state, turn.settings, style) for state in others} - {emoji}:
        present.pop(theirs, None)  # the other turn will remove it when it is done with it
    if turn.state == TurnState.RESPONDED and Step(Call.REACT, message, emoji).name in chat.refused:
        emoji = style.done
    add = Step(Call.REACT, message, emoji)
    if adding := bool(emoji) and not present.get(emoji) and add.name not in chat.refused:
        yield add
    if not (adding and style.one_reaction):
        yield from (Step(Call.UNREACT, message, other) for other in present if other != emoji)


def _emoji(state: str, settings: Settings, style: Style) -> str:
    if not settings.reactions:
        return ""
    if state == TurnState.RESPONDED:
        chosen = settings.done_reaction
        return style.done if chosen == DEFAULTS.done_reaction else chosen
    if state == TurnState.TIMEOUT and style.stalled:
        return style.stalled
    if state in WORKING:
        return style.working
    return style.trouble if state in TROUBLED else ""


def _draft_steps(
    turn: TurnSnapshot, wanted: drafts.Wanted, chat: ChatState, style: Style, now: datetime
) -> Iterator[Step]:
    if chat.unconfirmed_since:
        if wanted.presence == Presence.SHOWN and now - chat.unconfirmed_since < style.repeat_safe_for:
            yield Step(Call.SEND, content=chat.text, gist=chat.gist)
        else:
            yield Step(Call.READ)
    elif not chat.message:
        if wanted.presence == Presence.SHOWN and (turn.state == TurnState.TIMEOUT or not chat.dismissed):
            yield Step(Call.SEND, content=wanted.text, gist=wanted.gist)
    elif wanted.presence == Presence.REMOVED:
        delete = Step(Call.DELETE, chat.message)
        ending = "Stopped" if turn.state == TurnState.CANCELLED else "Done"
        stub = style.small_print.format((turn.settings.receipt and receipt(turn.facts.record)) or ending)
        if not style.collapses and delete.name not in chat.refused:
            yield delete
        elif chat.text != stub:
            yield Step(Call.EDIT, chat.message, stub)
    elif wanted.presence != Presence.FROZEN and not wanted.is_met_by(chat.text):
        # A long turn's tool lines are worth fewer and fewer edits.
        rest = timedelta(seconds=min(5 + chat.edits / 2, 10) if wanted.gist == chat.gist else 0)
        yield Step(Call.EDIT, chat.message, wanted.text, wanted.gist, (chat.edited_at or now - rest) + rest)
