"""What one more event costs on a very large turn, what such a turn writes, and what a huge transcript takes."""

from concurrent.futures import ThreadPoolExecutor
from statistics import median

from bench.common import cpu_seconds, post_all, running
from tests.rig.agent import key

SMALL, LARGE = 30, 3000
EVENTS_TIMED, ROUNDS = 200, 3
LONG_REPLIES = 200


def events(turn, *script):
    return [{"id": key(), "turn": turn, **event} for event in script]


def grown(product, size):
    """An open turn with this many running sub-agents, and as many replies."""
    turn = product.ask(stall_seconds=3600).key
    spawns = ({"type": "subagent.spawned", "subagent": str(n), "task": f"Look at part {n}"} for n in range(size))
    sent = {"type": "reply.reported", "kind": "tool", "outcome": "delivered"}
    replies = ({**sent, "text": f"Part {n} has begun.", "message": str(n)} for n in range(size))
    post_all(product.ingest, events(turn, *spawns, *replies), 500)
    return turn


def cpu_for_more(product, turn):
    """Single events of the common kinds, with the background work that they cause."""
    script = []
    for n in range(EVENTS_TIMED // 4):
        call, subagent = key(), str(n % SMALL)
        script += [
            {"type": "thought", "subagent": subagent},
            {"type": "tool.started", "call": call, "name": "read", "args": {"path": call}, "subagent": subagent},
            {"type": "tool.finished", "call": call, "ok": True},
            {"type": "reply.reported", "kind": "tool", "outcome": "delivered", "text": call, "message": call},
        ]
    before = cpu_seconds(product.process)
    post_all(product.ingest, events(turn, *script), 1)
    return cpu_seconds(product.process) - before


def megabytes_written(subagents):
    with running() as product:
        turn, (server, *_) = product.ask(stall_seconds=3600).key, product.process.tree()
        before = server.io_counters().write_chars
        for name in map(str, range(subagents)):
            spawned = {"type": "subagent.spawned", "subagent": name, "task": "Look. " * 50}
            finished = {"type": "subagent.finished", "subagent": name, "ok": True, "summary": "Fine. " * 50}
            post_all(product.ingest, events(turn, spawned, finished), 1)
        return (server.io_counters().write_chars - before) / 1e6


def transcript_megabytes():
    """How far three requests at once raise the server's peak memory."""
    with running() as product:
        turn, (server, *_) = product.ask(), product.process.tree()
        sent = {"type": "reply.reported", "kind": "tool", "outcome": "delivered"}
        replies = [{**sent, "text": f"{n} " + "word " * 99_000, "message": str(n)} for n in range(LONG_REPLIES)]
        post_all(product.ingest, events(turn.key, *replies), 5)
        before = peak = server.memory_info().rss
        with ThreadPoolExecutor(3) as pool:
            reads = [pool.submit(turn.read, "transcript") for _ in range(3)]
            while not all(read.done() for read in reads):
                peak = max(peak, server.memory_info().rss)
        assert all(read.result()["messages"] for read in reads)
        return (peak - before) / 1e6


def run():
    with running() as product:
        small, large = grown(product, SMALL), grown(product, LARGE)
        ratio = median(cpu_for_more(product, large) / cpu_for_more(product, small) for _ in range(ROUNDS))
    written = " / ".join(f"{megabytes_written(size):,.0f}" for size in (250, 1000))
    return [
        (f"CPU for one more event, {LARGE:,} sub-agents and replies against {SMALL}", f"{ratio:.2f}×", "1.5×"),
        ("Written for a turn of 250 / 1,000 sub-agents", f"{written} MB", "linear"),
        (
            f"Memory for three transcripts of {LONG_REPLIES} very long replies",
            f"{transcript_megabytes():.0f} MB",
            "bounded",
        ),
    ]
