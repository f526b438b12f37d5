"""The one definition of a percentile, so that pages and metrics agree."""

import math
from collections.abc import Sequence


def percentile(ordered: Sequence[float], rank: int) -> float | None:
    """The smallest of these sorted values that at least `rank` percent of them do not exceed."""
    return ordered[math.ceil(len(ordered) * rank / 100) - 1] if ordered else None
