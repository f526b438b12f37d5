"""Follows each message through OpenClaw's three sending hooks, and says what became of it.

`payload` knows the run, but fires only for replies. `sending` fires for every message that no plugin has stopped.
`sent` has the outcome, if it fires at all. Nothing but the destination and the text links one to the next.
"""

import re
from typing import Literal

from lifecycle.core.events import Chat
from lifecycle.core.receipt import without_receipt
from lifecycle.sources.openclaw.translate import jobs, outbox, records, requests
from lifecycle.sources.openclaw.translate.addresses import agent_of, chat_of, same_room, same_session
from lifecycle.sources.openclaw.translate.memory import Run, Send, Uptime
from lifecycle.sources.openclaw.translate.translator import ApologyDue, ReceiptWanted, Translator, digest

STOPPED_AFTER = 15  # seconds from `payload` without `sending`
UNCONFIRMED_AFTER = 45  # from `sending` without `sent`. A failure is reported in about 10.
# When the platform refuses the connection, OpenClaw says nothing and keeps trying for 23 minutes.
ABANDONED_AFTER = 25 * 60
ATTACHMENT = "[attachment]"

_APOLOGY = "I couldn’t confirm whether my previous reply"
_STOCK_LINES = (
    _APOLOGY,
    "I’m continuing this work and will send the result",
    "I'm continuing your interrupted request",
)
# OpenClaw posts these as ordinary finals, in place of an answer.
_FAILURE_LINES = (
    "⚠️ OpenClaw couldn't produce or deliver a reply.",
    "This message was not queued because the session queue is full.",
)
_REFUSAL = re.compile(r"\b40[0-4]\b|missing (?:access|permission)|forbidden|not found|ECONNREFUSED", re.IGNORECASE)


def payload(translator: Translator, record: records.Payload) -> None:
    run, chat = translator.run(record.run), chat_of(record)
    chat = run.chat if same_room(run.chat, chat) else chat  # only the run's has the thread
    send = _new(translator, record, chat, "aside")
    send.alias = run.alias
    text = record.text if record.text.strip() or not record.media else ATTACHMENT
    if run.turn and not run.subagent:
        _classify_reply(record, run, send)
    elif not run.session and (request := requests.answer_without_run(translator, record)):
        # A plugin answered in the agent's place, or the agent could not be started.
        failed = record.is_error or record.text.startswith(_FAILURE_LINES)
        send.turn, send.kind = request.turn, "error" if failed else "final"
        outcome, error = ("error", record.text) if failed else ("ok", "")
        conversation = translator.conversation(record.session)
        translator.emit("turn.finished", turn=send.turn, outcome=outcome, error=error, conversation=conversation)
    elif not (record.answering or record.is_notice or run.command):
        send.kind = "unasked"
    if chat is None:
        if send.turn:
            _report(translator, send, text, "delivered")
        return
    outbox.add(translator.memory, send, text)
    if send.turn:
        error = "OpenClaw or one of its plugins stopped it."
        _report(translator, send, text, "withheld", after=STOPPED_AFTER, error=error)
    if send.receipt:
        translator.ask(ReceiptWanted(send.turn))


def sending(translator: Translator, record: records.Sending) -> None:
    if not (chat := chat_of(record)):
        return
    is_stock = not record.session and record.text.startswith(_STOCK_LINES)
    if is_stock and record.text.startswith(_APOLOGY):
        _give_up_on_chat(translator, chat)
    send = None if is_stock else _prepared(translator, record, chat)
    if send is None:
        send = _new(translator, record, chat, "aside" if is_stock else "unasked")
        outbox.add(translator.memory, send, "")
    send.to, send.filtered = record.to, record.filtered
    text = _without_receipt(send, record.text) or outbox.text_of(translator.memory, send)
    outbox.set_text(translator.memory, send, text)
    if send.turn:
        error = "OpenClaw has not said whether it arrived."
        _report(translator, send, text, "unknown", after=UNCONFIRMED_AFTER, error=error)


def sent(translator: Translator, record: records.Sent) -> None:
    if not (chat := chat_of(record)):
        return
    send = _under_way(translator, record, chat) or _prepared(translator, record, chat)
    earlier_text = outbox.remove(translator.memory, send) if send else ""
    if send is None:
        send = _new(translator, record, chat, "aside" if record.text.startswith(_STOCK_LINES) else "unasked")
    # This is the text as every plugin left it, so a rescue bypasses no filter.
    text = _without_receipt(send, record.text) or earlier_text or ATTACHMENT
    outcome, error = "delivered", ""
    if not record.success:
        outcome = "failed" if _REFUSAL.search(record.error) else "unknown"
        error = f"OpenClaw could not confirm it: {record.error}"
    if send.turn:
        _report(translator, send, text, outcome, message=record.message, error=error, rescue=send.rescue)
    elif send.kind == "unasked":
        _report_unasked(translator, record, send, text, outcome=outcome, message=record.message, error=error)


def let_time_pass(translator: Translator, seconds: float) -> None:
    """Advance the gateway's uptime, and give up on the sends that have waited too long."""
    translator.memory.get(Uptime).seconds += seconds
    for send in outbox.sends(translator.memory):
        patience = ABANDONED_AFTER if send.to and send.kind != "aside" else 4 * STOPPED_AFTER
        if outbox.seconds_waited(translator.memory, send) > patience:
            _give_up(translator, send)


def _classify_reply(record: records.Payload, run: Run, send: Send) -> None:
    """Mark the send as the turn's answer or its error. Anything else stays an aside, and belongs to no turn."""
    is_empty = not (record.text.strip() or record.media)
    is_holding_line = run.yielding or run.outcome == "yielded" or record.text.startswith(_STOCK_LINES)
    is_place_known = run.placement != "unknown"
    if run.placement == "first":
        run.placement = "unknown"
    if run.outcome == "cancelled":
        return  # whatever follows an abort is OpenClaw's comment on it, or an unfinished answer
    if record.text.startswith(_FAILURE_LINES) or (record.is_error and run.outcome in ("error", "")):
        send.kind = "error"
    elif record.is_error or record.is_notice or record.kind == "tool" or is_holding_line or is_empty:
        return
    else:
        send.kind, send.is_block = "final", record.kind == "block"
        send.receipt = record.kind == "final" and not run.receipted and bool(record.text.strip())
        run.answered, run.receipted = True, run.receipted or send.receipt
        send.key, run.presumed = run.presumed or send.key, ""
    # A command's reply can be private, we cannot send attachments, and to look in the wrong thread would double it.
    send.turn, send.rescue = run.turn, is_place_known and not (run.command or record.media)


def _new(translator: Translator, record: records.InChat, chat: Chat | None, kind: Literal["aside", "unasked"]) -> Send:
    key = f"{translator.boot}:{record.seq}"
    return Send(id=key, key=key, at=translator.at, session=record.session, chat=chat, kind=kind)


def _prepared(translator: Translator, record: records.InChat, chat: Chat) -> Send | None:
    """The reply that has passed `payload` and is now going out."""
    waiting = [
        send
        for send in outbox.sends(translator.memory)
        if not send.to and same_session(send.session, record.session)
        if translator.at - send.at < 1000 * STOPPED_AFTER
    ]
    return _by_text(waiting, record) or next((s for s in waiting[::-1] if same_room(s.chat, chat, s.alias)), None)


def _under_way(translator: Translator, record: records.Sent, chat: Chat) -> Send | None:
    """The send that has passed `sending`, and whose outcome this is."""
    sends = [
        send
        for send in outbox.sends(translator.memory)
        if send.to and send.chat and (send.chat.platform, send.chat.account) == (chat.platform, chat.account)
        if send.to == record.to or same_room(send.chat, chat, send.alias)
    ]
    # A filter may have rewritten it. A success then belongs to the newest send, and a failure comes late.
    unseen = [send for send in sends if send.session == record.session]
    return _by_text(sends, record) or next(iter(unseen[::-1] if record.success else unseen), None)


def _by_text(sends: list[Send], record: records.InChat) -> Send | None:
    whole, bare = digest(record.text), digest(without_receipt(record.text))
    same = [send for send in sends if send.digest == (bare if send.receipt else whole)]
    return min(same, key=lambda send: send.session != record.session, default=None)


def _without_receipt(send: Send, text: str) -> str:
    if not text.strip():
        return ""
    return without_receipt(text) if send.receipt else text


def _give_up_on_chat(translator: Translator, chat: Chat) -> None:
    """Once it has apologised, OpenClaw drops the reply from its queue and never mentions it again."""
    for send in outbox.sends(translator.memory):
        if send.to and send.chat and send.chat.thread == chat.thread and same_room(send.chat, chat, send.alias):
            _give_up(translator, send)
    translator.ask(ApologyDue(chat))


def _give_up(translator: Translator, send: Send) -> None:
    text = outbox.remove(translator.memory, send)
    if send.to and send.turn:
        # We have only the text from before any other plugin's filter.
        rescue = send.rescue and not send.filtered
        _report(translator, send, text, "unknown", rescue=rescue, error="OpenClaw gave up without confirming it.")


def _report(translator: Translator, send: Send, text: str, outcome: str, **details: object) -> None:
    reply = {"turn": send.turn, "reply": send.key, "kind": send.kind, "continues": send.is_block}
    translator.emit("reply.reported", **reply, text=text, outcome=outcome, **details)


def _report_unasked(translator: Translator, record: records.Sent, send: Send, text: str, **result: str) -> None:
    """Report a send that was no reply. We never rescue one, since the agent is told of a failure and may try again."""
    run = translator.run(record.run)
    at_home = same_room(run.chat, send.chat, run.alias) and not run.subagent
    if at_home and run.turn:
        said = digest(text)
        run.said.append(said)
        # It replaces the withheld final that had the same words, or an earlier try at them.
        translator.emit("reply.reported", turn=run.turn, reply=f"{run.turn}:{said}", kind="tool", text=text, **result)
    elif not (at_home and run.chatter):
        agent = agent_of(record.session or run.session)
        translator.emit("reply.reported", chat=send.chat, agent=agent, kind="tool", text=text, **result)
        if record.success and not run.turn:
            jobs.note_announcement(translator, text, record.message)
