"""Bot tokens, and what each bot may do in the chats that are in use."""

from collections.abc import Iterator
from datetime import timedelta

from lifecycle import clock, environment
from lifecycle.core.delivery import Phase
from lifecycle.core.events import Chat
from lifecycle.core.text import count
from lifecycle.findings import Finding
from lifecycle.models import Channel, Delivery, Turn
from narration import platforms
from narration.core.calls import Failure, PlatformError
from narration.models import Draft
from narration.platforms.base import Platform

RECENT = timedelta(days=7)
ROWS_READ = 2000
CHATS_ASKED_ABOUT = 20

_PLACE = ("platform", "channel", "account")


def tokens(working: set[str]) -> Iterator[Finding]:
    """Adds to `working` the variable of each token that its platform accepts."""
    if not (accounts := platforms.accounts()):
        fix = f"To show progress in chat, put DISCORD_BOT_TOKEN, or another platform's, in {environment.env_file()}."
        yield Finding("Bots", "There is no bot token, so turns show on the dashboard only.", fix, serious=False)
    for name, account in accounts:
        if bot := platforms.bot(name, account):
            subject = f"{bot.title} ({account})" if account else bot.title
            try:
                yield Finding(subject, f"Signed in as {platforms.call(bot.identify())}.")
                working.add(bot.token_variable)
            except PlatformError as error:
                address = f"{name.upper()}_API_URL" if bot.api_url else "the network"
                fix = f"Check {address}." if error.failure.passes else f"Correct {bot.token_variable} or {address}."
                yield Finding(subject, str(error), fix, serious=error.failure != Failure.LIMITED)


def channels(working: set[str]) -> Iterator[Finding]:
    tokenless, asked, fine = set(), 0, 0
    for chat in _chats_in_use():
        variable, bot = (
            platforms.token_variable(chat.platform, chat.account),
            platforms.bot(chat.platform, chat.account),
        )
        if bot is None and chat.platform in platforms.NAMES and variable not in tokenless:
            tokenless.add(variable)
            detail = f"The account {chat.account or 'default'} is in use but has no token, so it is only observed."
            yield Finding(chat.platform.title(), detail, f"Set {variable}.", serious=False)
        elif bot and variable in working and asked < CHATS_ASKED_ABOUT:
            fault = _permissions(bot, chat)
            asked, fine = asked + 1, fine + (fault is None)
            yield from filter(None, [fault])
    if fine:
        yield Finding("Channels", f"No permission is missing in {count(fine, 'recently used channel')}.")


def refusals() -> Iterator[Finding]:
    """Only a channel's latest message and turn count: an older refusal has been put right since."""
    since = clock.now() - RECENT
    ours = Delivery.objects.filter(created_at__gte=since, expires_at__isnull=False, due_at=None).order_by("-created_at")
    latest = {row[:3]: row[3:] for row in list(ours.values_list(*_PLACE, "phase", "reason")[:ROWS_READ])[::-1]}
    for (platform, channel, account), (phase, reason) in latest.items():
        if phase in (Phase.FAILED, Phase.PARTIAL) and platforms.bot(platform, account):
            fix = "Put that right, then retry the delivery from its turn's page."
            yield Finding(_title(platform, channel), f"The last message was not delivered. {reason}", fix)
    drafts = Draft.objects.filter(turn__opened_at__gte=since).order_by("-pk")
    rows = list(drafts.values_list("turn__platform", "turn__channel", "problem")[:ROWS_READ])
    for place, problem in {row[:2]: row[2] for row in rows[::-1]}.items():
        if problem:
            yield Finding(_title(*place), "The last turn's draft or reaction was refused.", problem, serious=False)


def _permissions(bot: Platform, chat: Chat) -> Finding | None:
    subject = _title(chat.platform, chat.channel)
    try:
        missing = platforms.call(bot.missing_permissions(chat))
    except PlatformError as error:
        if error.failure.passes:
            return Finding(subject, f"Its permissions could not be checked. {error}", "Try again.", serious=False)
        return Finding(subject, "The bot has no access.", str(error))
    detail = f"The bot lacks permissions: {', '.join(missing)}."
    return Finding(subject, detail, f"Grant them to the bot in {bot.title}.") if missing else None


def _chats_in_use() -> list[Chat]:
    """The activity channels, then the most recently used, each with its latest thread."""
    chosen = Channel.objects.filter(overrides__has_key="activity_channel").values_list("overrides", flat=True)
    chats = [Chat.model_validate(entry["activity_channel"]) for entry in chosen if entry["activity_channel"]]
    turns = Turn.objects.filter(opened_at__gte=clock.now() - RECENT).exclude(platform="").order_by("-opened_at")
    latest: dict[tuple[str, str, str], Chat] = {}
    for chat in [*chats, *map(Chat.model_validate, turns.values(*_PLACE, "thread")[:ROWS_READ])]:
        latest.setdefault((chat.platform, chat.channel, chat.account), chat)
    return list(latest.values())


def _title(platform: str, channel: str) -> str:
    name = Channel.objects.filter(platform=platform, key=channel).values_list("name", flat=True).first()
    return f"{platform.title()} {name} ({channel})" if name else f"{platform.title()} {channel}"
