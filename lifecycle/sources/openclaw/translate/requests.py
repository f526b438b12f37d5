"""Which messages open a turn, and which turn each run works on.

OpenClaw never says: a message carries no run id, one run can answer several messages, and one request can take
several runs. Its trace id does not help, since a queued request inherits that of the one before.
"""

import re

from lifecycle.core.events import DIRECT
from lifecycle.core.redaction import redact
from lifecycle.sources.openclaw.translate import job_runs, records
from lifecycle.sources.openclaw.translate.addresses import agent_of, shares_runs, where_answered
from lifecycle.sources.openclaw.translate.memory import Gateway, Request, Run, Session
from lifecycle.sources.openclaw.translate.translator import NoteWanted, Translator, moment, short

REQUESTS_KEPT = 30  # OpenClaw queues 20
HELD_TEXT = 4000
# A request that has waited this long in an idle conversation was dropped, and must not claim a later one's run.
STALE_MS = 5 * 60_000
GATHER_MS = 30_000
LONGEST_WAIT_MS = 24 * 3600_000  # an older message was edited or forwarded, or a clock is wrong
REASSURE_MS = 10_000

_MENTION = r"\s*(?:<?@\S+\s+)?"
_COMMAND = re.compile(_MENTION + r"(?:/[A-Za-z][\w-]*(?:@\w+)?(?:[\s:]|$)|! ?\w)")
_QUEUE_COMMAND = re.compile(_MENTION + r"/queue\b.*?\b(steer|followup|collect|interrupt|default|reset)\b", re.I)
_AFTER_APPROVAL = "exec-approval-followup"  # how the id of such a run starts
_RESETS = {"new", "reset", "idle", "daily", "deleted"}


def receive(translator: Translator, record: records.Received) -> None:
    session = _current_session(translator, record.session)
    chat, placement = where_answered(record)
    running = _running(translator, session)
    where = f"{chat.account}:{chat.channel}" if chat else record.session
    turn = short(f"{agent_of(record.session)}:{record.platform}:{where}:{record.message or translator.at}")
    request = Request(turn=turn, at=translator.at, chat=chat, message=record.message, fingerprint=record.fingerprint)
    request.sender, request.sender_name, request.placement = record.sender, record.sender_name, placement
    request.waited = record.age_ms if 0 < record.age_ms <= LONGEST_WAIT_MS else 0
    if not running:
        session.requests = [earlier for earlier in session.requests if translator.at - earlier.at < STALE_MS]
    # After a restart, OpenClaw is handed again what it had not finished.
    session.requests = [earlier for earlier in session.requests if earlier.turn != turn]
    if record.via.startswith("slash:") or ":slash:" in record.session:
        request.standing = "private"
    elif record.command or _COMMAND.match(record.text):
        request.standing = "command"
    elif record.unmentioned == "room_event" and chat and not chat.direct:
        request.standing = "overheard"  # only its prompt will show whether it mentioned the agent
    if mode := _QUEUE_COMMAND.match(record.text[:200]):
        session.queue = "" if mode[1].lower() in ("default", "reset") else mode[1].lower()
    if request.standing == "own":
        _admit(translator, record, request, session.queue or record.queue)
    elif request.standing != "private":
        request.text = redact(record.text[: 2 * HELD_TEXT])[:HELD_TEXT]
    if request.standing != "private":
        session.chat = chat
    session.requests = [*session.requests, request][-REQUESTS_KEPT:]


def hold_for_pairing(translator: Translator, record: records.Pairing) -> None:
    """OpenClaw says only who wrote. Their direct chat is named after them, as it will be once they are paired."""
    channel = record.sender if record.platform == "telegram" else DIRECT + record.sender
    chat = {"platform": record.platform, "channel": channel, "account": record.account, "direct": True}
    turn = short(f"pairing:{record.platform}:{record.sender}:{translator.at}")
    who = record.model_dump(include={"sender", "sender_name"})
    translator.emit("message.received", turn=turn, text="", held="pairing", chat=chat, **who)


def prompt(translator: Translator, record: records.Prompt) -> None:
    """Tie a new run to its turn, and ask for the delivery note. The hook fires again on each retry of the model."""
    run = translator.run(record.run)
    if not run.session:
        _begin(translator, record, run)
        translator.memory.get(Gateway).runs_unprompted = False
    if run.chat and not run.subagent:
        translator.ask(NoteWanted(agent_of(run.session), run.chat, translator.conversation(run.session)))


def begin_unprompted(translator: Translator, record: records.Lifecycle, run: Run) -> None:
    """Tie a run to its turn without a prompt: it failed early, or the plugin is denied conversation access."""
    _begin(translator, records.Prompt(**record.model_dump(include={"seq", "at", "run", "session"}), hook="prompt"), run)
    if run.turn and record.phase == "start":
        translator.memory.get(Gateway).runs_unprompted = True


def answer_without_run(translator: Translator, record: records.Payload) -> Request | None:
    """Take the request that this reply answers off the queue. Return it if it has a turn of its own."""
    session = translator.session(record.session)
    request = next((r for r in session.requests if r.message and r.message == record.answering), None)
    if request is None or record.kind != "final" or (record.is_notice and request.standing == "own"):
        return None
    session.requests.remove(request)
    return request if request.standing == "own" else None


def current_work(translator: Translator, key: str) -> Run:
    """The session's running run, or else one that stands for the request that it will take up next."""
    session = _current_session(translator, key)
    queued = (request.turn for request in session.requests if request.standing == "own")
    return _running(translator, session) or Run(session=key, turn=next(queued, ""))


def keep_queue_alive(translator: Translator, run: Run) -> None:
    """Give queued turns a sign of life, so that waiting behind a working agent is not taken for a stall."""
    session = translator.session(run.session)
    queued = [request.turn for request in session.requests if request.standing == "own"]
    if queued and translator.at - session.reassured >= REASSURE_MS:
        session.reassured = translator.at
        for turn in queued:
            translator.emit("turn.alive", turn=turn)


def end_session(translator: Translator, record: records.SessionEnded) -> None:
    if record.reason in _RESETS:
        translator.session(record.session).since = translator.at


def _current_session(translator: Translator, key: str) -> Session:
    """Fetch a session. After a restart, mark its run as killed and drop its queue, as neither will be reported."""
    session = translator.session(key)
    if session.boot != translator.boot:
        session.boot, session.requests, session.compacting = translator.boot, [], False
        if last := _running(translator, session):
            last.outcome, session.killed = "killed", session.run
    return session


def _running(translator: Translator, session: Session) -> Run | None:
    run = translator.run(session.run)
    return run if run.turn and not run.outcome else None


def _admit(translator: Translator, record: records.Received, request: Request, mode: str) -> None:
    """Open a turn for the request, or add it to one. Its run may be seconds away, and a steering message gets none."""
    session = translator.session(record.session)
    running = _running(translator, session)
    ahead = [earlier for earlier in session.requests if earlier.standing == "own"]
    nearby = [r for r in ahead if shares_runs(r.chat, request.chat) and (running or translator.at - r.at < GATHER_MS)]
    joined: Run | Request | None = None
    if mode == "steer" and running and not running.subagent and shares_runs(running.chat, request.chat):
        joined = running
    elif nearby and (mode == "steer" or (mode == "collect" and running and nearby[-1].chat == request.chat)):
        joined = nearby[-1]
    if joined:
        request.standing, request.turn = "joined", joined.turn
        if joined.chat != request.chat:  # if it gets a run after all, that answers outside the turn's thread
            request.chat, request.placement = joined.chat, "unknown"
    _open(translator, record.session, request, record.text)
    if request.standing == "own" and running and mode != "interrupt":
        translator.emit("waiting", turn=request.turn, on="queue")
    elif request.standing == "own" and session.compacting:
        translator.emit("waiting", turn=request.turn, on="compaction")


def _open(translator: Translator, session: str, request: Request, text: str) -> None:
    # The conversation is not named yet, because this message may cause a reset.
    fields = request.model_dump(include={"turn", "chat", "message", "sender", "sender_name"})
    if request.waited and request.standing != "joined":  # a joining message keeps its place in the running turn
        fields["at"] = moment(request.at - request.waited)
    translator.emit("message.received", text=text, agent=agent_of(session), **fields)


def _begin(translator: Translator, record: records.Prompt, run: Run) -> None:
    session = _current_session(translator, record.session)
    run.session, run.chat, run.alias = record.session, session.chat, record.native_chat
    session.compacting = False  # one that fails reports no end
    from_person = record.trigger == "user" and record.origin == "external_user"
    if from_person and (request := _take_request(translator, session, record)):
        run.chat, run.command = request.chat, request.standing in ("command", "private")
        run.placement = request.placement
        run.chatter = request.standing == "overheard" and record.marker == f"#{request.message}"
        if request.standing == "private" or run.chatter:
            return
        if request.standing in ("command", "overheard"):
            _open(translator, record.session, request, request.text)
        run.turn = request.turn
    elif job_runs.job_of(record.session, session):
        job_runs.begin(record.session, session, record.run, run)
    elif session.owner:
        run.turn, run.subagent, session.run = translator.run(session.owner).turn, short(record.session), record.run
        return
    elif earlier := _continued(translator, session, record):
        run.turn, run.chat, run.command, run.said = earlier.turn, earlier.chat, earlier.command, [*earlier.said]
        run.placement = "known" if earlier.placement == "known" else "unknown"
    if run.turn:
        session.run = record.run
        translator.emit("turn.started", turn=run.turn, conversation=translator.conversation(record.session))


def _take_request(translator: Translator, session: Session, record: records.Prompt) -> Request | None:
    """Find the request that a new run is for, and take it off the queue."""
    waiting = session.requests
    if record.marker.startswith("#"):  # how OpenClaw writes up a message that was not for the agent
        overheard = [r for r in waiting if r.standing == "overheard"]
        if chatter := next((r for r in overheard if r.message == record.marker[1:]), None):
            waiting.remove(chatter)
            return chatter
    # One that steered a run is still in the list, and may have had the same words.
    quoted = sorted((r for r in waiting if r.fingerprint == record.fingerprint), key=lambda r: r.standing == "joined")
    if not quoted and (record.marker or record.run.startswith(_AFTER_APPROVAL)):
        return None
    own = [r for r in waiting if r.standing == "own"]
    recent = [r for r in reversed(waiting) if translator.at - r.at < STALE_MS]
    if not (request := next(iter(quoted or own or recent), None)):
        return None
    position = waiting.index(request)
    for passed in {r.turn for r in waiting[:position] if r.standing == "own"} - {request.turn}:
        translator.emit("turn.finished", turn=passed, outcome="cancelled")  # OpenClaw dropped it for a later one
    del waiting[: position + 1]
    return request


def _continued(translator: Translator, session: Session, record: records.Prompt) -> Run | None:
    """The earlier run whose request this one carries on."""
    if record.origin_session not in ("", record.session):
        owner = translator.run(translator.session(record.origin_session).owner)
        return owner if owner.session == record.session else None  # otherwise another agent wrote to this one
    if record.origin_tool == "main_session_restart_recovery":
        killed, session.killed = session.killed, ""
        return translator.run(killed or session.run)
    retries = record.trigger == "user" and record.marker == "[System]"
    return translator.run(session.run) if retries or record.run.startswith(_AFTER_APPROVAL) else None
