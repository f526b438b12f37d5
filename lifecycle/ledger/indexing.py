"""Makes the requests and replies of one transaction searchable, with one statement at its end."""

from lifecycle import sql
from lifecycle.core import words
from lifecycle.core.receipt import without_receipt
from lifecycle.models import Delivery, SearchEntry


class Indexing:
    def __init__(self) -> None:
        self._requests: list[tuple[int, str]] = []
        self._replies: dict[int, Delivery] = {}  # by identity, since a new one has no id yet
        self._reworded: list[int] = []

    def add_request(self, turn_id: int, sender_name: str, text: str) -> None:
        self._requests.append((turn_id, f"{sender_name} {text}"))

    def add_reply(self, delivery: Delivery) -> None:
        """Its words replace any that it had."""
        if delivery.turn_id and delivery.from_agent:
            self._replies[id(delivery)] = delivery
            if delivery.pk:
                self._reworded.append(delivery.pk)

    def save(self) -> None:
        """The deliveries must have been saved. One that was removed again has no id."""
        if self._reworded:
            SearchEntry.objects.filter(delivery__in=self._reworded).delete()
        texts: list[tuple[int | None, int | None, str]] = [(turn, None, text) for turn, text in self._requests]
        texts += [(row.turn_id, row.pk, without_receipt(row.text)) for row in self._replies.values() if row.pk]
        rows = [(turn, delivery, entry) for turn, delivery, text in texts for entry in words.entries(text)]
        sql.insert_values(SearchEntry, ("turn_id", "delivery_id", "words"), rows)
