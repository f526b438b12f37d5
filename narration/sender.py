"""The one sender. It takes each delivery a call at a time, and writes down each call before making it."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import timedelta

from lifecycle import clock, db, ledger
from lifecycle.core.events import Chat
from lifecycle.core.states import SPOKEN_BY_AGENT
from lifecycle.ledger import Ledger, deliveries
from lifecycle.models import Delivery, Turn
from narration import attempts, platforms, rounds
from narration.attempts import Attempt
from narration.core.calls import Failure
from narration.pacing import Pacer, pacing
from narration.rounds import Result, Rounds

# A delivery that waits in line is woken by the one ahead of it. This is for when it is not.
LOOK_AGAIN = timedelta(seconds=30)

_LINE = ("turn_id", "platform", "channel", "thread")


class Sender(Rounds[Attempt]):
    model = Delivery
    group_by = "source"
    rest = 0.5

    def play(
        self, group: int | None, ids: list[int], finished: Mapping[int, tuple[Attempt, Result]]
    ) -> dict[Delivery, Attempt]:
        begun = {}
        with ledger.writing(group, clock.now(), durable=True) as book:
            rows = sorted(db.select(Delivery, "id", ids, "due_at IS NOT NULL"), key=lambda row: row.pk)
            book.keep(db.select(Turn, "id", {row.turn_id for row in rows if row.turn_id}))
            lines = _Lines(group)
            chats = [
                (bot, chat) for row in rows if (chat := row.chat) and (bot := platforms.bot(row.platform, row.account))
            ]
            with pacing(book.now, chats) as pacer:
                for delivery in rows:
                    # Without the lease, whoever has it now will find out for themselves what we did.
                    if (last := finished.get(delivery.pk)) and last[0].delivery.holder == delivery.holder:
                        attempts.record(book, delivery, *last, pacer)
                    elif delivery.due_at and delivery.due_at > book.now:
                        continue
                    if attempt := _move_on(book, delivery, lines, pacer):
                        begun[delivery] = attempt
                    deliveries.save(book, delivery)
            lines.wake_the_next(book)
        return begun

    async def make(self, attempt: Attempt) -> Result:
        return await attempts.make(attempt)


sender = Sender()


class _Lines:
    """A turn's replies arrive in order, and so do a chat's proactive ones. Neither waits for a notice of ours."""

    def __init__(self, source_id: int | None) -> None:
        self._waiting: defaultdict[tuple[object, ...], list[int]] = defaultdict(list)
        self._moved: set[tuple[object, ...]] = set()
        unsent = Delivery.objects.filter(due_at__isnull=False, source=source_id).order_by("due_at")
        for pk, kind, *place in sorted(unsent.values_list("pk", "kind", *_LINE)):
            self._waiting[kind in SPOKEN_BY_AGENT, *place].append(pk)

    def is_first(self, delivery: Delivery) -> bool:
        return self._waiting[self._key(delivery)][0] == delivery.pk

    def leave(self, delivery: Delivery) -> None:
        self._waiting[self._key(delivery)].remove(delivery.pk)
        self._moved.add(self._key(delivery))

    def wake_the_next(self, book: Ledger) -> None:
        if heads := [pk for key in self._moved for pk in self._waiting[key][:1]]:
            Delivery.objects.filter(pk__in=heads, holder="").update(due_at=book.now)

    @staticmethod
    def _key(delivery: Delivery) -> tuple[object, ...]:
        return delivery.from_agent, *(getattr(delivery, name) for name in _LINE)


def _move_on(book: Ledger, delivery: Delivery, lines: _Lines, pacer: Pacer) -> Attempt | None:
    now, chat, attempt = book.now, delivery.chat, None
    if chat and delivery.due_at and delivery.due_at <= now:
        if delivery.holder:
            delivery.holder = ""
            delivery.log_attempt(now, Failure.UNKNOWN, "The worker stopped during the call.")
        if not (bot := platforms.bot(chat.platform, chat.account)):
            attempts.give_up(delivery, now, _why_unwritable(chat))
        elif delivery.expires_at and now >= delivery.expires_at:
            attempts.give_up(delivery, now, f"It could not be delivered within an hour. {delivery.reason}".strip())
        elif not lines.is_first(delivery):
            delivery.due_at = now + LOOK_AGAIN
        elif not rounds.stopping.is_set():
            call = attempts.next_call(delivery, bot, now)
            delivery.due_at = pacer.take(bot, chat, call, answer=delivery.from_agent, in_line=delivery.from_agent)
            if delivery.due_at is None:
                attempt = attempts.begin(book, delivery, bot, chat, call)
                rounds.hold(delivery, now)
    if delivery.due_at is None:
        lines.leave(delivery)
    return attempt


def _why_unwritable(chat: Chat) -> str:
    if chat.platform not in platforms.NAMES:
        return f"openclaw-web cannot write to {chat.platform}."
    return f"This bot account has no token. Set {platforms.token_variable(chat.platform, chat.account)}."
