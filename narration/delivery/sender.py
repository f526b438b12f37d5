"""The one sender. It decides which deliveries may make their next call now, and in which order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Self

from lifecycle import clock
from lifecycle.core.events import Chat
from lifecycle.core.states import SPOKEN_BY_AGENT
from lifecycle.ledger import Ledger, deliveries, writing
from lifecycle.models import Delivery
from lifecycle.work.leases import Batch, Worker
from narration import platforms
from narration.core.calls import CallResult
from narration.delivery import attempts
from narration.delivery.attempts import DeliveryCall
from narration.platforms.rate_limits import RateLimiter, rate_limiter

# A delivery that waits in line is woken by the one ahead of it. This is for when it is not.
LOOK_AGAIN = timedelta(seconds=30)

_LINE = ("turn_id", "platform", "channel", "thread")


class Sending(Batch[Delivery, DeliveryCall, CallResult]):
    model = Delivery
    group_by = "source"
    rest = 0.5

    def __init__(self, ledger: Ledger, rows: list[Delivery], limiter: RateLimiter) -> None:
        self.ledger, self.now, self.rows, self.limiter = ledger, ledger.now, rows, limiter

    @classmethod
    @contextmanager
    def open(cls, group: int | None, ids: list[int]) -> Iterator[Self]:
        with writing(group, clock.now()) as ledger:
            rows = ledger.find_deliveries(id=ids)
            ledger.find_turns(id={row.turn_id for row in rows if row.turn_id})
            bots = [(platforms.bot(row.platform, row.account), row.chat) for row in rows]
            with rate_limiter(ledger.now, [(bot, chat) for bot, chat in bots if bot and chat]) as limiter:
                yield cls(ledger, rows, limiter)

    def claim_due(self, rows: list[Delivery]) -> dict[Delivery, DeliveryCall]:
        lines, claimed = _Lines(self.ledger), {}
        for delivery in rows:
            if request := self._claim(delivery, lines):
                claimed[delivery] = request
        lines.wake_those_after(self.rows)
        return claimed

    @staticmethod
    async def call(request: DeliveryCall) -> CallResult:
        return await platforms.result_of(attempts.call_platform(request))

    def record_result(self, row: Delivery, request: DeliveryCall, result: CallResult) -> None:
        attempts.record_result(self.ledger, row, request, result, self.limiter)

    def _claim(self, delivery: Delivery, lines: "_Lines") -> DeliveryCall | None:
        ledger, chat, bot = self.ledger, delivery.chat, platforms.bot(delivery.platform, delivery.account)
        assert chat, "only a delivery with a chat is ever due"
        if delivery.holder:
            attempts.record_interruption(ledger, delivery)
        if bot is None:
            deliveries.give_up(ledger, delivery, why_unwritable(chat))
        elif delivery.expires_at and self.now >= delivery.expires_at:
            deliveries.give_up(ledger, delivery, f"It could not be delivered within an hour. {delivery.reason}".strip())
        elif lines.first_in_line_of(delivery) != delivery.pk:
            delivery.release(self.now + LOOK_AGAIN)
        else:
            call = attempts.next_call(delivery, bot, self.now)
            free_at = self.limiter.take(bot, chat, call, answer=delivery.from_agent, in_line=delivery.from_agent)
            if free_at is None:
                return attempts.begin(ledger, delivery, bot, chat, call)
            delivery.release(free_at)
        return None


sender = Worker(Sending)


class _Lines:
    """A turn's replies arrive in order, and so do a chat's proactive ones. Neither waits for a notice of ours."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._waiting: defaultdict[tuple[object, ...], list[int]] = defaultdict(list)
        unsent = Delivery.objects.filter(due_at__isnull=False, source=ledger.source_id).order_by("due_at")
        for pk, kind, *place in sorted(unsent.values_list("pk", "kind", *_LINE)):
            self._waiting[kind in SPOKEN_BY_AGENT, *place].append(pk)

    def first_in_line_of(self, delivery: Delivery) -> int | None:
        for pk in self._waiting[delivery.from_agent, *(getattr(delivery, name) for name in _LINE)]:
            in_memory = self._ledger.deliveries.get(pk)
            if in_memory is None or in_memory.in_progress:
                return pk
        return None

    def wake_those_after(self, rows: Sequence[Delivery]) -> None:
        settled = [row for row in rows if not row.in_progress]
        if heads := {pk for row in settled if (pk := self.first_in_line_of(row))} - {row.pk for row in rows}:
            for delivery in self._ledger.find_deliveries(id=heads, holder=""):
                delivery.due_at = self._ledger.now


def why_unwritable(chat: Chat) -> str:
    if chat.platform not in platforms.NAMES:
        return f"openclaw-web cannot write to {chat.platform}."
    return f"This bot account has no token. Set {platforms.token_variable(chat.platform, chat.account)}."
