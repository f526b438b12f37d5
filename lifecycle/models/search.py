from django.db import models

from lifecycle.models.deliveries import Delivery
from lifecycle.models.turns import Turn


class SearchEntry(models.Model):
    """The words of a request with its asker's name, or of a reply, from `words.entries`. A row is never updated.

    The index on `words` differs by database, and a migration makes it. Django drops SQLite's triggers when it alters
    a table, so a migration that alters this one must make them again.
    """

    turn = models.ForeignKey(Turn, models.CASCADE, related_name="+")
    delivery = models.ForeignKey(Delivery, models.CASCADE, null=True, related_name="+")
    words = models.TextField()

    class Meta:
        verbose_name_plural = "search entries"

    def __str__(self) -> str:
        return f"Words of turn {self.turn_id}"
