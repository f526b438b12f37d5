"""The receipt as it goes under an answer, whoever sends that answer."""

from datetime import timedelta

from lifecycle.core.receipt import receipt
from lifecycle.core.settings import Settings
from lifecycle.models import Turn
from narration import platforms
from narration.core.reconciling import Style


def receipt_for(turn: Turn, settings: Settings, later: timedelta = timedelta(0)) -> str:
    """A line of Markdown in the style of the turn's platform, or nothing."""
    platform = platforms.kind(turn.platform)
    line = receipt(turn.record, later) if settings.receipt else ""
    return line and (platform.style if platform else Style()).small_print.format(line)
