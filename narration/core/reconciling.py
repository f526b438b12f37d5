"""Compares what a chat shows for a turn with what it should show, and lists the calls that would close the gap."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from lifecycle.core.facts import NEVER
from lifecycle.core.settings import DEFAULTS, Settings
from lifecycle.core.states import TROUBLED, WORKING, TurnState
from narration.core import drafts
from narration.core.calls import Call, Failure, backoff
from narration.core.drafts import Presence, Scene
from narration.core.receipt import receipt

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
class Shown:
    """What we know the chat to show. A call is noted here before it is made, so a crash leaves a trace of it."""

    message: str = ""
    text: str = ""
    gist: str = ""
    edited_at: datetime = NEVER
    edits: int = 0
    generation: int = 0  # each draft that is posted has its own nonce
    doubt_since: datetime | None = None  # a draft may have been posted without our learning its id
    dismissed: bool = False
    reactions: dict[str, dict[str, bool]] = field(default_factory=dict)  # message, emoji: surely there, or perhaps
    mood: str = ""
    refused: set[str] = field(default_factory=set)  # steps not to try again in this mood
    failing: dict[str, tuple[datetime, datetime]] = field(default_factory=dict)  # lane: since when, and the next try


@dataclass(frozen=True, slots=True)
class Step:
    call: Call
    message: str = ""
    content: str = ""  # the draft's text, or an emoji
    gist: str = ""
    not_before: datetime = NEVER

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

    def due(self, now: datetime) -> datetime | None:
        times = [max(step.not_before, now) for step in self.steps]
        return min(filter(None, [*times, self.changes_at]), default=None)


def plan(scene: Scene, messages: Mapping[str, Collection[str]], shown: Shown, style: Style, now: datetime) -> Plan:
    """`messages` has each request's id, with the states of this bot's other turns that took it up too."""
    mood = "working" if scene.state in WORKING else scene.state
    if mood != shown.mood:  # an answer reopens an archived thread, so what was refused may now work
        shown.mood, shown.refused = mood, set()
    wanted = drafts.wanted(scene, now)
    reactions = [
        step for message, others in messages.items() for step in _reaction_steps(scene, message, others, shown, style)
    ]
    additions = [step for step in reactions if step.call == Call.REACT]
    removals = [step for step in reactions if step.call == Call.UNREACT]
    steps = [*additions, *_draft_steps(scene, wanted, shown, style, now), *removals]
    return Plan([_paced(step, shown) for step in steps if step.name not in shown.refused], wanted.changes_at)


def begin(shown: Shown, step: Step, now: datetime) -> None:
    if step.lane == "reactions":
        shown.reactions.setdefault(step.message, {})[step.content] = False
    elif step.call == Call.SEND:
        shown.text, shown.gist, shown.doubt_since = step.content, step.gist, shown.doubt_since or now
    elif step.call == Call.EDIT:
        shown.text = ""


def succeed(shown: Shown, step: Step, style: Style, found: str | None, now: datetime) -> None:
    """`found` is the id that a send or a search gave: empty if there is none, None if nobody can tell."""
    shown.failing.pop(step.lane, None)
    match step.call:
        case Call.REACT:
            others = {} if style.one_reaction else shown.reactions[step.message]
            shown.reactions[step.message] = {**others, step.content: True}
        case Call.UNREACT:
            del shown.reactions[step.message][step.content]
        case Call.SEND | Call.READ:
            # Where a lost draft cannot be found, posting another could leave two.
            shown.message, shown.dismissed, shown.doubt_since, shown.edited_at = found or "", found is None, None, now
        case Call.EDIT:
            shown.text, shown.gist, shown.edited_at, shown.edits = step.content, step.gist, now, shown.edits + 1
        case Call.DELETE:
            _forget_draft(shown)


def fail(shown: Shown, step: Step, failure: Failure, now: datetime, *, doubted: bool) -> None:
    """`doubted` says whether an earlier send was already in doubt when this call began."""
    if step.call == Call.SEND and not (doubted or failure.may_have_landed):
        shown.doubt_since = None
    since = shown.failing.get(step.lane, (now, now))[0]
    if failure == Failure.LIMITED:
        return  # the pause is kept for the whole chat
    if failure.passes and now - since < GIVE_UP_AFTER:
        shown.failing[step.lane] = since, now + backoff(now - since)
        return
    shown.failing.pop(step.lane, None)
    if step.call == Call.READ:
        shown.dismissed, shown.doubt_since = True, None
    elif step.lane == "draft" and failure == Failure.GONE:
        _forget_draft(shown)
        shown.dismissed = step.call != Call.DELETE  # someone removed it, and should not have to again
    else:
        shown.refused.add(step.name)
    if step.lane == "reactions" and (step.call == Call.REACT or failure == Failure.GONE):
        del shown.reactions[step.message][step.content]


def _forget_draft(shown: Shown) -> None:
    shown.message, shown.text, shown.gist, shown.doubt_since = "", "", "", None
    shown.generation += 1


def _paced(step: Step, shown: Shown) -> Step:
    next_try = shown.failing.get(step.lane, (NEVER, NEVER))[1]
    return Step(step.call, step.message, step.content, step.gist, max(step.not_before, next_try))


def _reaction_steps(scene: Scene, message: str, others: Collection[str], shown: Shown, style: Style) -> Iterator[Step]:
    emoji, present = _emoji(scene.state, scene.settings, style), shown.reactions.get(message, {})
    for theirs in {_emoji(state, scene.settings, style) for state in others} - {emoji}:
        present.pop(theirs, None)  # the other turn will remove it when it is done with it
    if scene.state == TurnState.RESPONDED and Step(Call.REACT, message, emoji).name in shown.refused:
        emoji = style.done
    add = Step(Call.REACT, message, emoji)
    if adding := bool(emoji) and not present.get(emoji) and add.name not in shown.refused:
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
    return style.working if state in WORKING else style.trouble if state in TROUBLED else ""


def _draft_steps(scene: Scene, wanted: drafts.Wanted, shown: Shown, style: Style, now: datetime) -> Iterator[Step]:
    if shown.doubt_since:
        if wanted.presence == Presence.SHOWN and now - shown.doubt_since < style.repeat_safe_for:
            yield Step(Call.SEND, content=shown.text, gist=shown.gist)
        else:
            yield Step(Call.READ)
    elif not shown.message:
        if wanted.presence == Presence.SHOWN and (scene.state == TurnState.TIMEOUT or not shown.dismissed):
            yield Step(Call.SEND, content=wanted.text, gist=wanted.gist)
    elif wanted.presence == Presence.REMOVED:
        delete = Step(Call.DELETE, shown.message)
        ending = "Stopped" if scene.state == TurnState.CANCELLED else "Done"
        stub = style.small_print.format((scene.settings.receipt and receipt(scene.facts)) or ending)
        if not style.collapses and delete.name not in shown.refused:
            yield delete
        elif shown.text != stub:
            yield Step(Call.EDIT, shown.message, stub)
    elif wanted.presence != Presence.FROZEN and wanted.text != shown.text:
        # A long turn's tool lines are worth fewer and fewer edits.
        rest = timedelta(seconds=min(5 + shown.edits / 2, 10) if wanted.gist == shown.gist else 0)
        yield Step(Call.EDIT, shown.message, wanted.text, wanted.gist, shown.edited_at + rest)
