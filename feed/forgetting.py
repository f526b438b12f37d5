"""Erases what is held of one person: their requests, the replies to them, and every quotation of either.

A finished turn that was theirs alone is deleted. One that they shared keeps the other people's requests. One that is
still running is blanked at once, goes on so that its answer is delivered, and is erased again when it has ended.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from django.db.models import Exists, Min, OuterRef, Q, QuerySet

from feed.alerts import planning
from feed.models import Bulletin, PendingErasure, WebhookCall
from lifecycle import clock, db, storage
from lifecycle.core.delivery import SETTLED
from lifecycle.core.events import DIRECT
from lifecycle.core.states import OPEN, DeliveryKind, SubAgentState
from lifecycle.core.text import count
from lifecycle.ledger import erasing, writing
from lifecycle.ledger.erasing import ERASED
from lifecycle.models import Activity, Channel, DailyUsage, Delivery, Incident, Message, Source, SubAgent, Turn
from lifecycle.sources.openclaw import forgetting as openclaw
from narration.models import Draft, Narration, PendingMention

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
        """What `forget` would erase."""
        requests, who = self.requests(), f"{self.sender} on {self.platform.capitalize() or 'no platform'}"
        if not (latest := requests.order_by("pk").last()):
            return f"No request from {who} is held. Check the id, which is not their name."
        held = f"{count(requests.count(), 'request')} in {count(requests.values('turn').distinct().count(), 'turn')}"
        who = f"{latest.sender_name} ({who})" if latest.sender_name else who
        return f"This erases {held} from {who}, the replies to them and every quotation. It cannot be undone."


class Forgotten(NamedTuple):
    requests: int
    running: int  # turns

    def describe(self) -> str:
        erased = f"Erased {count(self.requests, 'request')}."
        if not self.running:
            return erased
        running = f"{count(self.running, 'turn')} {'is' if self.running == 1 else 'are'} still running"
        return f"{erased} {running}, and the service will erase the rest at the end."


def forget(person: Person) -> Forgotten:
    """If this is cut short, `finish_pending` erases the turns that it has marked."""
    with storage.overwriting_deleted_rows():
        requests = person.requests().count()
        _mark(person)
        _erase(PendingErasure.objects.all())
    return Forgotten(requests, PendingErasure.objects.filter(turn__state__in=OPEN).count())


def finish_pending() -> None:
    """Erase the turns that have ended since their asker was forgotten."""
    ended = PendingErasure.objects.exclude(Exists(Turn.objects.filter(_IS_UNFINISHED, pk=OuterRef("turn"))))
    if ended.exists():
        with storage.overwriting_deleted_rows():
            _erase(ended)


def _mark(person: Person) -> None:
    """Mark their turns for erasing, and erase what names them outside any turn."""
    direct_chats = _direct_chats(person)
    for source_id in Source.objects.values_list("pk", flat=True):
        with writing(source_id, clock.now()):
            _mark_turns(person.requests().filter(turn__source=source_id), person)
            openclaw.forget_sender(source_id, *person)
            DailyUsage.objects.filter(source=source_id, platform=person.platform, sender=person.sender).update(
                sender=""
            )
            unasked = Q(turn=None) | Q(proactive=True)
            here = {"source": source_id, "platform": person.platform, "channel__in": direct_chats}
            Delivery.objects.filter(unasked, phase__in=SETTLED, **here).delete()
    with writing(None, clock.now()):
        PendingMention.objects.filter(platform=person.platform, sender=person.sender).delete()
        told_offline = {"source": None, "kind": DeliveryKind.NOTICE, "key__endswith": f" {person.sender}"}
        Delivery.objects.filter(platform=person.platform, **told_offline).delete()
        Channel.objects.filter(platform=person.platform, key__in=direct_chats).update(name="")


def _direct_chats(person: Person) -> set[str]:
    """The chats that only this person has written in."""
    theirs = set(person.requests().filter(turn__direct=True).values_list("turn__channel", flat=True))
    others = Turn.objects.filter(platform=person.platform, channel__in=theirs).exclude(sender__in=(person.sender, ""))
    return {DIRECT + person.sender, *theirs} - set(others.values_list("channel", flat=True))


def _mark_turns(requests: QuerySet[Message], person: Person) -> None:
    """Blank their requests, and note each turn for erasing."""
    joined = requests.values_list("turn", "turn__sender").annotate(Min("heard_at"))
    pending = [PendingErasure(turn_id=pk, since=None if asker == person.sender else at) for pk, asker, at in joined]
    PendingErasure.objects.filter(turn__in=requests.values("turn")).update(since=None)  # marked for someone else too
    PendingErasure.objects.bulk_create(pending, ignore_conflicts=True)
    requests.update(text=ERASED, sender="", sender_name="")


def _erase(pending: QuerySet[PendingErasure]) -> None:
    by_source: dict[int, dict[int, datetime | None]] = defaultdict(dict)
    for source_id, turn_id, since in pending.values_list("turn__source", "turn", "since"):
        by_source[source_id][turn_id] = since
    # Copies are made from the feed, so it is blanked before they are deleted.
    for source_id, ids in _in_batches(by_source):
        with writing(source_id, clock.now()):
            Activity.objects.filter(turn__in=ids).update(detail="")
            Incident.objects.filter(turn__in=ids).update(detail="", advice="")
            WebhookCall.objects.filter(item__in=Activity.objects.filter(turn__in=ids).values("pk")).delete()
    _delete_posts({turn_id for turns in by_source.values() for turn_id in turns})
    if by_source:
        planning.unquote_unsent()
    for source_id, ids in _in_batches(by_source):
        _erase_turns(source_id, {turn_id: by_source[source_id][turn_id] for turn_id in ids})


def _in_batches(by_source: dict[int, dict[int, datetime | None]]) -> Iterator[tuple[int, list[int]]]:
    """Each batch is a transaction of its own, so that events are not held up."""
    for source_id, turns in by_source.items():
        ids = list(turns)
        for start in range(0, len(ids), TURNS_AT_ONCE):
            yield source_id, ids[start : start + TURNS_AT_ONCE]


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
        erasing.delete_turns(list(finished - set(others.values_list("turn", flat=True))))
        PendingErasure.objects.filter(turn__in=finished).delete()
        for turn_id in turns.values_list("pk", flat=True):
            erasing.blank_turn(ledger, turn_id, since[turn_id])
    with db.transaction():
        _blank_drafts(list(since))


def _blank_drafts(turn_ids: list[int]) -> None:
    Narration.objects.filter(turn__in=turn_ids).update(text="", narrator_json="{}")
    for draft in Draft.objects.filter(turn__in=turn_ids, holder="").select_for_update():
        if not draft.chat_state.unconfirmed_since:  # such a draft is looked for by its text
            draft.chat_state.text = draft.chat_state.gist = ""
            draft.store_chat_state()
            draft.save(update_fields=["chat_state_json"])
