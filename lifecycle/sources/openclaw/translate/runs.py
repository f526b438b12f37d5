"""What a run does: thoughts, tools, waits and sub-agents, and how it ends."""

from lifecycle.core.redaction import redact
from lifecycle.core.text import is_silence
from lifecycle.sources.openclaw.translate import job_runs, records, requests
from lifecycle.sources.openclaw.translate.memory import Run, Spawn
from lifecycle.sources.openclaw.translate.translator import ReceiptWanted, Translator, digest, moment, short

# A final that is going to be sent reaches the sending hook in about 60 ms. One that is withheld never does.
WITHHELD_AFTER = 5

_WRAPPER = "tool_call"  # the tool that it calls is reported too


def lifecycle(translator: Translator, record: records.Lifecycle) -> None:
    run = translator.run(record.run)
    if not run.session and record.phase in ("start", "error") and not record.aborted:
        requests.begin_unprompted(translator, record, run)
    if run.job and run.subagent and record.phase in ("end", "error") and not record.yielded:
        ok = _outcome(record) == "ok"
        job_runs.finish_child(translator, run.session, ok=ok, summary=record.error or record.text)
    if not run.turn:
        return
    call = digest(record.run + record.call) if record.call else ""
    if record.phase in ("end", "error"):
        _end(translator, record, run)
    elif record.phase == "waiting-approval":
        expiry = moment(translator.at + record.expires_ms) if record.expires_ms else None
        translator.emit("waiting", turn=run.turn, on="approval", subagent=run.subagent, call=call, expires_at=expiry)
    elif record.phase == "approval-resolved":
        translator.emit("wait.ended", turn=run.turn, subagent=run.subagent, call=call)
    elif run.outcome == "error" and not run.subagent:
        run.outcome = ""  # after an error, it goes on with a fallback model
        translator.emit("turn.started", turn=run.turn)
    if record.phase == "start":
        _offer_receipt(translator, run)


def tool(translator: Translator, record: records.Tool) -> None:
    run, call = translator.run(record.run), digest(record.run + record.call)
    if run.job and record.name != _WRAPPER:
        _job_tool(translator, record, run, call)
    if not run.turn or record.name == _WRAPPER:
        _offer_receipt(translator, run)
        return
    run.thinking = False
    if record.phase == "start":
        # Calls that agree in the few arguments that we see need not be the same call.
        fingerprint = record.fingerprint or (call if record.args else "")
        started = {"call": call, "name": record.name, "args": record.args, "fingerprint": fingerprint}
        translator.emit("tool.started", turn=run.turn, subagent=run.subagent, **started)
        _note_spawn(record, run, call)
    else:
        error = _tool_error(record)
        translator.emit("tool.finished", turn=run.turn, call=call, ok=not error, error=error, denied=record.denied)
        run.yielding |= record.name == "sessions_yield" and not error
        if error:
            run.spawns.pop(call, None)
        _offer_receipt(translator, run)
    requests.keep_queue_alive(translator, run)


def usage(translator: Translator, record: records.Usage) -> None:
    run = translator.run(record.run)
    input_tokens = record.input + record.cache_read + record.cache_write
    if (run.turn or run.job) and (input_tokens or record.output):
        translator.emit(
            "usage",
            turn=run.turn,
            job=run.job,
            subagent=run.subagent,
            provider=record.provider,
            model=record.model,
            calls=record.calls,
            input_tokens=input_tokens,
            output_tokens=record.output,
            cache_read_tokens=record.cache_read,
            cache_write_tokens=record.cache_write,
            cost=record.cost if record.cost > 0 else None,
        )


def pulse(translator: Translator, record: records.Pulse) -> None:
    """Report that the model is streaming. OpenClaw does not number thoughts, so each stretch of thinking is one."""
    run, thinking = translator.run(record.run), record.stream == "thinking"
    if run.turn and not run.outcome:
        translator.emit(
            "thought" if thinking and not run.thinking else "turn.alive", turn=run.turn, subagent=run.subagent
        )
        run.thinking = thinking
        _offer_receipt(translator, run)
        requests.keep_queue_alive(translator, run)


def retrying(translator: Translator, record: records.Retrying) -> None:
    run = translator.run(record.run)
    if run.turn:
        run.thinking = False
        translator.emit("waiting", turn=run.turn, on="retry", subagent=run.subagent)
        requests.keep_queue_alive(translator, run)


def compaction(translator: Translator, record: records.Compaction) -> None:
    run = translator.run(record.run)
    if not run.session and record.session:
        run = requests.current_work(translator, record.session)
        translator.session(record.session).compacting = record.phase == "start"
    if not run.turn or run.outcome:
        return
    run.thinking = False
    if record.phase == "start":
        translator.emit("waiting", turn=run.turn, on="compaction", subagent=run.subagent)
    elif record.phase == "end":
        translator.emit("wait.ended", turn=run.turn, subagent=run.subagent)


def spawned(translator: Translator, record: records.Spawned) -> None:
    """Open a sub-agent. The hook has only its label, by which its task is found among the spawning calls."""
    session = translator.session(record.session)
    owner, is_job = session.run, bool(job_runs.job_of(record.session, session))
    run = translator.run(owner)
    if not is_job and (not run.turn or run.outcome):
        return
    call = next((call for call, spawn in run.spawns.items() if spawn.label == record.label), next(iter(run.spawns), ""))
    task = run.spawns.pop(call, Spawn()).task or record.label or "(no task given)"
    if is_job:
        job_runs.spawned(translator, record.session, record.child, task)
        return
    child = translator.session(record.child)
    child.owner, child.finished = owner, False
    translator.emit("subagent.spawned", turn=run.turn, subagent=short(record.child), task=task, parent=run.subagent)


def child_ended(translator: Translator, record: records.ChildEnded) -> None:
    """End a sub-agent whose run never did. Otherwise this hook only repeats the run's end, seconds later."""
    _finish_child(translator, record.session, ok=record.outcome == "ok", summary=record.error or record.outcome)
    job_runs.finish_child(translator, record.session, ok=record.outcome == "ok", summary=record.error or record.outcome)
    owner_key = translator.session(record.session).owner
    owner = translator.run(owner_key)
    is_waiting = (
        owner.outcome == "yielded" and not owner.subagent and translator.session(owner.session).run == owner_key
    )
    if is_waiting and record.outcome in ("killed", "reset", "deleted"):
        translator.emit("turn.finished", turn=owner.turn, outcome="cancelled")  # nothing will wake the parent


def _job_tool(translator: Translator, record: records.Tool, run: Run, call: str) -> None:
    if record.phase == "start":
        step = {"step": call, "name": record.name, "args": record.args, "subagent": run.subagent}
        translator.emit("job.step.started", job=run.job, **step)
        _note_spawn(record, run, call)
    else:
        error = _tool_error(record)
        translator.emit("job.step.finished", job=run.job, step=call, ok=not error, detail=error)


def _note_spawn(record: records.Tool, run: Run, call: str) -> None:
    if record.name == "sessions_spawn":
        run.spawns[call] = Spawn(**{name: redact(record.args.get(name, "")) for name in ("label", "task")})


def _tool_error(record: records.Tool) -> str:
    if record.denied:
        return "it was denied"
    if record.exit_code:  # OpenClaw does not count this as a failure
        return f"exit code {record.exit_code}"
    return "it failed" if record.failed else ""


def _offer_receipt(translator: Translator, run: Run) -> None:
    """Give the plugin the receipt ahead of time, since the run's next step may be to answer."""
    if run.turn and not (run.subagent or run.receipted or run.yielding):
        translator.ask(ReceiptWanted(run.turn, ahead=True))


def _end(translator: Translator, record: records.Lifecycle, run: Run) -> None:
    if run.outcome:
        return  # an abort gives an end, and then an error
    run.outcome = _outcome(record)
    error = record.error or ("It ran out of time." if record.stop_reason == "timeout" else "")
    if run.outcome == "killed":
        translator.session(run.session).killed = record.run
        return  # the gateway resumes it after restarting
    if run.subagent:
        if run.outcome != "yielded":
            _finish_child(translator, run.session, ok=run.outcome == "ok", summary=error or record.text)
        return
    if run.outcome == "ok" and _chose_silence(record):
        translator.emit("reply", turn=run.turn, text="NO_REPLY")
    elif run.outcome == "ok":
        _presume_withheld(translator, record, run)
    translator.emit("turn.finished", turn=run.turn, outcome=run.outcome, error=error if run.outcome == "error" else "")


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


def _chose_silence(record: records.Lifecycle) -> bool:
    """A run that merely wrote nothing made no choice."""
    return record.disposition == "silent" or (bool(record.text.strip()) and is_silence(record.text))


def _presume_withheld(translator: Translator, record: records.Lifecycle, run: Run) -> None:
    """Report the run's final as withheld unless a send follows. No hook fires for one, and it can read `visible`."""
    is_final = record.disposition in ("visible", "") or record.code == "message-tool-not-called"
    if not is_final or is_silence(record.text) or run.answered or digest(record.text) in run.said:
        return
    # Keyed by its text, so that OpenClaw's retry with the same words is the same reply.
    run.presumed = f"{run.turn}:{digest(record.text)}"
    report = {"turn": run.turn, "reply": run.presumed, "text": record.text}
    if run.chat:
        translator.emit("reply.reported", outcome="withheld", after=WITHHELD_AFTER, **report)
    else:
        translator.emit("reply.reported", outcome="delivered", **report)  # OpenClaw's own page shows every word


def _finish_child(translator: Translator, key: str, *, ok: bool, summary: str) -> None:
    child = translator.session(key)
    if child.owner and not child.finished:
        child.finished = True
        turn = translator.run(child.owner).turn
        translator.emit("subagent.finished", turn=turn, subagent=short(key), ok=ok, summary=summary)
