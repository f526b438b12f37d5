"""Incidents of our own, which belong to no source: a bot token that is refused, and a utility model that fails."""

from collections import Counter

from lifecycle import clock, environment
from lifecycle.core.states import IncidentKind, Resolution
from lifecycle.ledger import incidents, writing
from lifecycle.ledger.delivery_incidents import refusal
from narration import platforms
from narration.core.calls import PlatformError

# Failed requests in a row before an incident opens.
MODEL_FAILURES = 2

_failures_in_a_row = Counter[str]()  # by model, in this process


def report_refused_tokens() -> None:
    """Open an incident for each token that has been refused since this last ran."""
    for bot in platforms.bots_in_use():
        if bot.errors.is_rejection_new and environment.get(bot.token_variable) == bot.token:
            with writing(None, clock.now()) as ledger:
                incidents.open_incident(
                    ledger,
                    IncidentKind.BOT_REFUSED,
                    bot.token_variable,
                    f"{bot.title} refuses the bot's token.",
                    bot.errors.rejection,
                    cause=refusal(bot.title.lower(), bot.errors.rejection),  # as for the messages that it loses
                )
            bot.errors.is_rejection_new = False


def has_refused_tokens() -> bool:
    return incidents.unresolved(kind=IncidentKind.BOT_REFUSED).exists()


def check_refused_tokens() -> None:
    """Resolve the incident of each token that works now, or that has been removed."""
    bots = {bot.token_variable: bot for account in platforms.accounts() if (bot := platforms.bot(*account))}
    for incident in list(incidents.unresolved(kind=IncidentKind.BOT_REFUSED)):
        if bot := bots.get(incident.subject):
            try:
                platforms.call(bot.identify())
            except PlatformError:
                continue
        with writing(None, clock.now()) as ledger:
            resolution = Resolution.RECOVERED if bot else Resolution.HANDLED
            incidents.end_cause(ledger, IncidentKind.BOT_REFUSED, incident.cause, resolution)


def record_model_result(model: str, problem: str) -> None:
    """Open or resolve a model's incident. `problem` is why a request failed, or nothing. The caller holds no lock."""
    kind, subject = IncidentKind.NARRATION_FAILING, f"model {model}"
    _failures_in_a_row[model] = _failures_in_a_row[model] + 1 if problem else 0
    if _failures_in_a_row[model] >= MODEL_FAILURES:
        with writing(None, clock.now()) as ledger:
            incidents.open_incident(ledger, kind, subject, f"The utility model {model} is failing.", problem)
    elif not problem and incidents.unresolved(kind=kind, subject=subject).exists():
        with writing(None, clock.now()) as ledger:
            incidents.resolve(ledger, kind=kind, subject=subject)
