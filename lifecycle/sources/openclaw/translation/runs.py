"""What a run does: thoughts, tools, waits and sub-agents, and how it ends."""

from lifecycle.core.redaction import redact
from lifecycle.core.text import is_silence
from lifecycle.sources.openclaw.translation import records, requests
from lifecycle.sources.openclaw.translation.memory import Run, Spawn
from lifecycle.sources.openclaw.translation.scribe import ReceiptWanted, Scribe, digest, short

# A final that is going to be sent reaches the sending hook in about 60 ms. One that is withheld never does.
WITHHELD_AFTER = 5

_WRAPPER = "tool_call"  # the tool that it calls is reported too


def lifecycle(scribe: Scribe, record: records.Lifecycle) -> None:
    run = scribe.run(record.run)
    if not run.session and record.phase in ("start", "error") and not record.aborted:
        requests.begin_unprompted(scribe, record, run)
    if not run.turn:
        return
    if record.phase in ("end", "error"):
        _end(scribe, record, run)
    elif record.phase == "waiting-approval":
        scribe.write("waiting", turn=run.turn, on="approval")
    elif not run.subagent and (record.phase == "approval-resolved" or run.outcome == "error"):
        run.outcome = ""  # after an error, it goes on with a fallback model
        scribe.write("turn.started", turn=run.turn)
    if record.phase == "start":
        _offer_receipt(scribe, run)


def tool(scribe: Scribe, record: records.Tool) -> None:
    run, call = scribe.run(record.run), digest(record.run + record.call)
    if not run.turn or record.name == _WRAPPER:
        _offer_receipt(scribe, run)
        return
    run.thinking = False
    if record.phase == "start":
        scribe.write(
            "tool.started", turn=run.turn, call=call, name=record.name, args=record.args, subagent=run.subagent
        )
        if record.name == "sessions_spawn":
            run.spawns[call] = Spawn(**{name: redact(record.args.get(name, "")) for name in ("label", "task")})
    else:
        # A command that exits non-zero is no error to OpenClaw.
        error = f"exit code {record.exit_code}" if record.exit_code else "it failed" if record.failed else ""
        scribe.write("tool.finished", turn=run.turn, call=call, ok=not error, error=error)
        run.yielding |= record.name == "sessions_yield" and not error
        if error:
            run.spawns.pop(call, None)
        _offer_receipt(scribe, run)
    requests.reassure_queue(scribe, run)


def pulse(scribe: Scribe, record: records.Pulse) -> None:
    """Thinking is not numbered, so one thought is one unbroken stretch of it."""
    run, thinking = scribe.run(record.run), record.stream == "thinking"
    if run.turn and not run.outcome:
        scribe.write("thought" if thinking and not run.thinking else "turn.alive", turn=run.turn, subagent=run.subagent)
        run.thinking = thinking
        _offer_receipt(scribe, run)
        requests.reassure_queue(scribe, run)


def retrying(scribe: Scribe, record: records.Retrying) -> None:
    run = scribe.run(record.run)
    if run.turn:
        run.thinking = False
        scribe.write("waiting", turn=run.turn, on="retry")
        if run.subagent:
            scribe.write("turn.alive", turn=run.turn, subagent=run.subagent)
        requests.reassure_queue(scribe, run)


def spawned(scribe: Scribe, record: records.Spawned) -> None:
    """The hook has the child's label, and only the tool call has its task."""
    owner = scribe.session(record.session).run
    run = scribe.run(owner)
    if not run.turn or run.outcome:
        return
    call = next((call for call, spawn in run.spawns.items() if spawn.label == record.label), next(iter(run.spawns), ""))
    task = run.spawns.pop(call, Spawn()).task or record.label or "(no task given)"
    child = scribe.session(record.child)
    child.owner, child.finished = owner, False
    scribe.write("subagent.spawned", turn=run.turn, subagent=short(record.child), task=task, parent=run.subagent)


def child_ended(scribe: Scribe, record: records.ChildEnded) -> None:
    """It comes seconds after the child's own end, and matters when there was none."""
    _finish_child(scribe, record.session, ok=record.outcome == "ok", summary=record.error or record.outcome)
    owner_key = scribe.session(record.session).owner
    owner = scribe.run(owner_key)
    is_waiting = owner.outcome == "yielded" and not owner.subagent and scribe.session(owner.session).run == owner_key
    if is_waiting and record.outcome in ("killed", "reset", "deleted"):
        scribe.write("turn.finished", turn=owner.turn, outcome="cancelled")  # nothing will wake the parent


def _offer_receipt(scribe: Scribe, run: Run) -> None:
    """The next thing that this run does may be to answer."""
    if run.turn and not (run.subagent or run.receipted or run.yielding):
        scribe.ask(ReceiptWanted(run.turn, ahead=True))


def _end(scribe: Scribe, record: records.Lifecycle, run: Run) -> None:
    if run.outcome:
        return  # an abort gives an end, and then an error
    run.outcome = _outcome(record)
    error = record.error or ("It ran out of time." if record.stop_reason == "timeout" else "")
    if run.outcome == "killed":
        scribe.session(run.session).killed = record.run
        return  # the gateway resumes it after restarting
    if run.subagent:
        if run.outcome != "yielded":
            _finish_child(scribe, run.session, ok=run.outcome == "ok", summary=error or record.text)
        return
    if run.outcome == "ok":
        _presume_withheld(scribe, record, run)
    scribe.write("turn.finished", turn=run.turn, outcome=run.outcome, error=error if run.outcome == "error" else "")


def _outcome(record: records.Lifecycle) -> str:
    if record.stop_reason == "restart":
        return "killed"
    if record.stop_reason == "timeout":
        return "error"
    if record.yielded:
        return "yielded"
    if record.aborted:
        return "cancelled"
    return "error" if record.phase == "error" else "ok"


def _presume_withheld(scribe: Scribe, record: records.Lifecycle, run: Run) -> None:
    """No hook fires for a withheld final, and the run's own account of it can say `visible`."""
    is_final = record.disposition in ("visible", "") or record.code == "message-tool-not-called"
    if not is_final or is_silence(record.text) or run.answered or digest(record.text) in run.said:
        return
    # Keyed by its text, so that OpenClaw's retry with the same words is the same reply.
    run.presumed = f"{run.turn}:{digest(record.text)}"
    report = {"turn": run.turn, "reply": run.presumed, "text": record.text}
    if run.chat:
        scribe.write("reply.reported", outcome="withheld", after=WITHHELD_AFTER, **report)
    else:
        scribe.write("reply.reported", outcome="delivered", **report)  # OpenClaw's own page shows every word


def _finish_child(scribe: Scribe, key: str, *, ok: bool, summary: str) -> None:
    child = scribe.session(key)
    if child.owner and not child.finished:
        child.finished = True
        turn = scribe.run(child.owner).turn
        scribe.write("subagent.finished", turn=turn, subagent=short(key), ok=ok, summary=summary)
