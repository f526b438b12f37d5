"""Which chat the `/progress` command or the agent's tool asks about. Only the gateway's own facts decide that."""

from lifecycle.core.events import DIRECT, Chat
from lifecycle.sources.openclaw.translate import records
from lifecycle.sources.openclaw.translate.addresses import chat_of
from lifecycle.sources.openclaw.translate.translator import ProgressWanted, Translator


def command(translator: Translator, record: records.ProgressCommand) -> None:
    if chat := _chat_of_command(record):
        translator.ask(ProgressWanted(chat, for_chat=True))


def tool(translator: Translator, record: records.ProgressTool) -> None:
    """One session can serve several chats, so it is the chat of the run that is going."""
    run = translator.run(translator.session(record.session).run)
    if run.turn and run.chat and not (run.outcome or run.subagent):
        translator.ask(ProgressWanted(run.chat, for_chat=False))


def _chat_of_command(record: records.ProgressCommand) -> Chat | None:
    """A native slash command is addressed to `slash:USER`, and names its chat only as its origin."""
    if record.to and not record.to.startswith("slash:"):
        return chat_of(record)
    origin = record.origin.removeprefix(f"{record.platform}:")
    if origin and ":" not in origin and record.platform != "telegram":
        origin = DIRECT + origin
    return chat_of(record.model_copy(update={"to": origin}))
