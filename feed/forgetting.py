"""Erases what is held of one person: their requests, the replies to them, and every quotation of either.

A finished turn that was theirs alone is deleted. One that they shared keeps the other people's requests. One that is
still running is blanked at once, goes on so that its answer is delivered, and is erased again when it has ended.
Their direct chat goes too, with the messages that were sent there unasked, once nothing is under way in it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from django.db.models import Exists, Min, OuterRef, Q, QuerySet

from feed.alerts import planning
from feed.models import Bulletin, PendingChatErasure, PendingErasure, WebhookCall
from lifecycle import clock, db, retention, storage
from lifecycle.core.delivery import SETTLED
from lifecycle.core.events import DIRECT
from lifecycle.core.states import OPEN, DeliveryKind, SubAgentState
from lifecycle.core.text import count
from lifecycle.ledger import erasing, writing
from lifecycle.ledger.erasing import ERASED
from lifecycle.models import Activity, Channel, DailyUsage, Delivery, Event, Incident, Message, Source, SubAgent, Turn
from lifecycle.sources.openclaw import forgetting as openclaw
from narration.models import Draft, Narration, PendingMention
from narration.platforms import rate_limits

NO_PLATFORM = "none"  # for requests that came with no chat
TURNS_AT_ONCE = 50
WHAT_STAYS = "Messages in the chat, the agent's own memory, earlier backups and what webhooks were sent all stay."

_TURN_LINK = re.compile(r"/turns/(\d+)")
_IS_UNFINISHED = (
    Q(state__in=OPEN)
    | Q(needs_reconcile=True)
    | Exists(Draft.objects.filter(turn=OuterRef("pk"), due_at__isnull=False))
    | Exists(Delivery.objects.filter(turn=OuterRef("pk")).exclude(phase__in=SETTLED))
    | Exists(SubAgent.objects.filter(turn=OuterRef("pk"), state=SubAgentState.RUNNING))
)
_SAME_CHAT = Q(platform=OuterRef("platform"), channel=OuterRef("channel"))
_HAS_UNSENT_MESSAGE = Exists(Delivery.objects.filter(_SAME_CHAT).exclude(phase__in=SETTLED))
_CHAT_IS_BUSY = _HAS_UNSENT_MESSAGE | Exists(Turn.objects.filter(_SAME_CHAT, _IS_UNFINISHED))


class Person(NamedTuple):
    platform: str
    sender: str

    @classmethod
    def named(cls, platform: str, sender: str) -> "Person":
        platform = platform.strip().lower()
        if not (platform and sender.strip()):
            raise ValueError("Give both a platform and a sender's id.")
        return cls("" if platform == NO_PLATFORM else platform, sender.strip())

    def requests(self) -> QuerySet[Message]:
        return Message.objects.filter(sender=self.sender, turn__platform=self.platform)

    def describe(self) -> str:
        """Say what `forget` would erase."""
        requests, who = self.requests(), f"{self.sender} on {self.platform.capitalize() or 'no platform'}"
        if not (latest := requests.order_by("pk").last()):
            return f"No request from {who} is held. Check the id, which is not their name."
        held = f"{count(requests.count(), 'request')} in {count(requests.values('turn').distinct().count(), 'turn')}"
        who = f"{latest.sender_name} ({who})" if latest.sender_name else who
        return f"This erases {held} from {who}, the replies to them and every quotation. It cannot be undone."


class Forgotten(NamedTuple):
    requests: int
    running_turns: int

    def describe(self) -> str:
        erased = f"Erased {count(self.requests, 'request')}."
        if not self.running_turns:
            return erased
        running = f"{count(self.running_turns, 'turn')} {'is' if self.running_turns == 1 else 'are'} still running"
        return f"{erased} {running}, and the service will erase the rest at the end."


def forget(person: Person) -> Forgotten:
    """Erase all that can be erased now. `finish_pending` does the rest, also if this is cut short."""
    with storage.overwriting_deleted_rows():
        requests = person.requests().count()
        marked = _mark(person)
        _erase(PendingErasure.objects.all(), PendingChatErasure.objects.all())
    running = PendingErasure.objects.filter(turn__state__in=OPEN).values_list("turn", flat=True)
    return Forgotten(requests, len(marked.intersection(running)))


def finish_pending() -> None:
    """Erase the turns and direct chats whose work has ended since their person was forgotten."""
    turns = PendingErasure.objects.exclude(Exists(Turn.objects.filter(_IS_UNFINISHED, pk=OuterRef("turn"))))
    chats = PendingChatErasure.objects.exclude(_CHAT_IS_BUSY)
    if turns.exists() or chats.exists():
        with storage.overwriting_deleted_rows():
            _erase(turns, chats)


def _mark(person: Person) -> set[int]:
    """Mark their turns and direct chats for erasing, and erase what names them elsewhere. Return the turns' ids."""
    platform, sender = person
    direct_chats, marked = _direct_chats(person), set()
    with db.transaction():
        for channel in direct_chats:
            PendingChatErasure.objects.create(platform=platform, channel=channel, forgotten_at=clock.now())
    unsigned = Message.objects.filter(sender="", turn__platform=platform, turn__channel__in=direct_chats)
    for source_id in Source.objects.values_list("pk", flat=True):
        with writing(source_id, clock.now()):
            marked |= _mark_turns(unsigned.filter(turn__source=source_id), "")
            marked |= _mark_turns(person.requests().filter(turn__source=source_id), sender)
            openclaw.forget_sender(source_id, platform, sender)
            DailyUsage.objects.filter(source=source_id, platform=platform, sender=sender).update(sender="")
            # Nothing reads this data, and it does not say which chat it was for, so all of it goes.
            Event.objects.filter(source=source_id, turn=None, type__startswith="reply").exclude(data={}).update(data={})
    with writing(None, clock.now()):
        PendingMention.objects.filter(platform=platform, sender=sender).delete()
        offline_notices = Delivery.objects.filter(source=None, kind=DeliveryKind.NOTICE, key__endswith=f" {sender}")
        offline_notices.filter(platform=platform).delete()
    return marked


def _direct_chats(person: Person) -> set[str]:
    """The ids of the person's direct chats, unless someone else has written there."""
    platform, sender = person
    theirs = {DIRECT + sender, *person.requests().filter(turn__direct=True).values_list("turn__channel", flat=True)}
    if Channel.objects.filter(platform=platform, key=sender, direct=True).exists():  # as on Telegram
        theirs.add(sender)
    others = Turn.objects.filter(platform=platform, channel__in=theirs).exclude(sender__in=(sender, ""))
    return theirs - set(others.values_list("channel", flat=True))


def _mark_turns(requests: QuerySet[Message], sender: str) -> set[int]:
    """Blank one sender's requests, and mark their turns for erasing. Return the turns' ids."""
    joined = requests.values_list("turn", "turn__sender").annotate(Min("heard_at"))
    pending = [PendingErasure(turn_id=pk, since=None if asker == sender else at) for pk, asker, at in joined]
    # A turn that is already marked for someone else loses all its replies.
    PendingErasure.objects.filter(turn__in=requests.values("turn")).update(since=None)
    PendingErasure.objects.bulk_create(pending, ignore_conflicts=True)
    requests.update(text=ERASED, sender="", sender_name="")
    return {row.turn_id for row in pending}


def _erase(turns: QuerySet[PendingErasure], chats: QuerySet[PendingChatErasure]) -> None:
    """Erase these. Posts, webhook calls and alerts go after what they copy, so that none is made again."""
    direct_chats = list(chats.annotate(is_busy=_CHAT_IS_BUSY))  # first, so that all of an idle chat's turns are taken
    batches = list(_in_batches(turns))
    for source_id, since in batches:
        with writing(source_id, clock.now()):
            Activity.objects.filter(turn__in=since).update(detail="")
            Incident.objects.filter(turn__in=since).update(detail="", advice="")
            _delete_webhook_calls(Activity.objects.filter(turn__in=since))
    _delete_posts({turn_id for _, since in batches for turn_id in since})
    for source_id, since in batches:
        _erase_turns(source_id, since)
    for chat in direct_chats:
        _erase_unasked_messages(chat)
        _erase_chat(chat, keep_id=chat.is_busy)
    planning.unquote_unsent()


def _in_batches(pending: QuerySet[PendingErasure]) -> Iterator[tuple[int, dict[int, datetime | None]]]:
    """A source's id, and `since` for a few of its turns. Short transactions do not hold up its events."""
    by_source = defaultdict(list)
    for source_id, turn_id, since in pending.values_list("turn__source", "turn", "since"):
        by_source[source_id].append((turn_id, since))
    for source_id, turns in by_source.items():
        for start in range(0, len(turns), TURNS_AT_ONCE):
            yield source_id, dict(turns[start : start + TURNS_AT_ONCE])


def _delete_webhook_calls(items: QuerySet[Activity]) -> None:
    WebhookCall.objects.filter(item__in=items.values("pk")).delete()


def _delete_posts(turn_ids: set[int]) -> None:
    """Delete our copy of each post that quotes one of these turns. Such a post always links to the turn."""
    with writing(None, clock.now()):
        Bulletin.objects.filter(pk__in=[row.pk for row in Bulletin.objects.all() if row.turn in turn_ids]).delete()
    posts = Delivery.objects.filter(source=None).values_list("pk", "body__text")
    quoting = [pk for pk, text in posts.iterator() if not turn_ids.isdisjoint(map(int, _TURN_LINK.findall(text or "")))]
    for start in range(0, len(quoting), TURNS_AT_ONCE):
        with writing(None, clock.now()):
            Delivery.objects.filter(pk__in=quoting[start : start + TURNS_AT_ONCE]).delete()


def _erase_turns(source_id: int, since: dict[int, datetime | None]) -> None:
    with writing(source_id, clock.now()) as ledger:
        turns = Turn.objects.filter(pk__in=since)
        openclaw.forget_turns(source_id, list(turns.values_list("key", flat=True)))
        finished = set(turns.exclude(_IS_UNFINISHED).values_list("pk", flat=True))
        others = Message.objects.filter(turn__in=since).exclude(text=ERASED, sender="")
        erasing.delete_turns(ledger, list(finished - set(others.values_list("turn", flat=True))))
        PendingErasure.objects.filter(turn__in=finished).delete()
        for turn_id in turns.values_list("pk", flat=True):
            erasing.blank_turn(ledger, turn_id, since[turn_id])
    with db.transaction():
        _blank_drafts(list(since))


def _blank_drafts(turn_ids: list[int]) -> None:
    Narration.objects.filter(turn__in=turn_ids).update(text="", narrator_json="{}")
    for draft in Draft.objects.filter(turn__in=turn_ids, holder="").select_for_update():
        if not draft.chat_state.unconfirmed_since:  # an unconfirmed draft's text is needed to find it in the chat
            draft.chat_state.text = draft.chat_state.gist = ""
            draft.store_chat_state()
            draft.save(update_fields=["chat_state_json"])


def _erase_unasked_messages(chat: PendingChatErasure) -> None:
    here = Delivery.objects.filter(platform=chat.platform, channel=chat.channel, created_at__lte=chat.forgotten_at)
    unasked = here.filter(Q(turn=None) | Q(proactive=True), phase__in=SETTLED)
    for source_id in set(unasked.values_list("source", flat=True)):
        with writing(source_id, clock.now()):
            _delete_webhook_calls(Activity.objects.filter(delivery__in=unasked.filter(source=source_id)))
            unasked.filter(source=source_id).delete()


def _erase_chat(chat: PendingChatErasure, *, keep_id: bool) -> None:
    """Erase a direct chat's name and its id. The id stays in any settings or grants that an admin gave it."""
    channel = Channel.objects.filter(platform=chat.platform, key=chat.channel)
    with db.transaction("settings"):
        channel.update(name="", name_is_typed=False)
    if keep_id:
        return
    rate_limits.forget_chat(chat.channel)
    usage = DailyUsage.objects.filter(platform=chat.platform, channel=chat.channel)
    for source_id in Source.objects.values_list("pk", flat=True):
        with writing(source_id, clock.now()):
            usage.filter(source=source_id).update(channel="")
            openclaw.forget_direct_chat(source_id, chat.platform, chat.channel)
    with db.transaction("settings"):
        retention.unused_chats(channel).delete()
        chat.delete()
