"""The receipt as it goes under an answer, whoever sends that answer."""

from lifecycle.channel_settings import settings_for
from lifecycle.core.settings import Settings
from lifecycle.models import Turn
from narration import platforms
from narration.core.receipt import receipt
from narration.core.reconciling import Style


def receipt_for(turn: Turn, settings: Settings | None = None) -> str:
    """A line of Markdown in the style of the turn's platform, or nothing."""
    settings = settings or settings_for(turn.platform, turn.channel)
    platform = platforms.kind(turn.platform)
    line = receipt(turn.facts) if settings.receipt else ""
    return line and (platform.style if platform else Style()).small_print.format(line)
