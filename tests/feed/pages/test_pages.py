"""What each page says, and to whom."""

import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from lifecycle.models import Delivery, ToolCall
from tests.rig.agent import key

LISTS = ("/", "/history", "/subagents", "/jobs", "/insights")


def page(world, turn, rest=""):
    return f"/turns/{world.row(turn).pk}{rest}"


def eventful(world, text="Check the notes", **options):
    """A turn with something for every page: a failed tool, a sub-agent, a withheld answer and a job."""
    turn = world.ask(text, visible_replies="message_tool_only", **options)
    turn.tool(text[:30], ok=False, title=text, error=text)
    turn.send("subagent.spawned", subagent="a", task=text)
    turn.send("subagent.finished", subagent="a", ok=False, summary=text)
    turn.answer(text)
    job = {"job": key()}
    world.send({"type": "job.scheduled", "name": text, "cron": "0 7 * * *", **job})
    world.send({"type": "job.finished", "ok": False, "summary": text, **job})
    return turn


def test_an_empty_dashboard_says_what_to_do_next(boss, visitor):
    assert "openclaw-web connect openclaw" in boss.read("/")
    assert "No requests yet" in boss.read("/history")
    assert "No sub-agents yet" in boss.read("/subagents")
    assert "No scheduled jobs" in boss.read("/jobs")
    assert "No requests in this period" in boss.read("/insights")
    assert "Ask an admin" in visitor().read("/")


def test_its_commands_can_be_pasted_where_ours_is_not_on_the_path(boss, tmp_path, monkeypatch):
    (tmp_path / "openclaw-web").touch(mode=0o700)
    monkeypatch.setattr("sysconfig.get_path", lambda name: str(tmp_path))
    monkeypatch.setenv("PATH", "")
    assert f"{tmp_path}/openclaw-web connect openclaw" in boss.read("/")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert str(tmp_path) not in boss.read("/")


def test_an_agent_that_has_connected_shows_before_its_first_request(world, boss):
    world.send({"type": "heartbeat", "every": 5}, via=world.client("ingest", "gateway"))
    assert re.search("No agent is working right now.*gateway Last heard .* Up", boss.read("/"))
    world.wait(20)
    assert "Needs attention All incidents gateway is down" in boss.read("/")


def test_now_puts_trouble_first_and_keeps_work_and_delivery_apart(world, boss):
    world.ask("Stuck one", stall_seconds=5)
    world.ask("Lost one", visible_replies="message_tool_only").answer()
    live = world.ask("Live one", agent="narrated")
    live.send("subagent.spawned", subagent="a", task="Count the rows")
    world.wait(7)
    attention, working = re.search("Needs attention(.*)In progress(.*)Sources", boss.read("/")).groups()
    assert re.search("Lost one.* Finished Withheld .*Stuck one.* Stalled No reply yet", attention)
    assert re.search("Live one.*Checking the notes.* #.*Running Count the rows Working", working)
    assert live.channel not in working


def test_a_turn_shows_its_steps_and_what_the_chat_shows(world, boss):
    turn = world.ask()
    turn.send("thought")
    turn.send("thought")
    turn.send("waiting", on="approval")
    world.wait(3)
    turn.tool(title="Read *notes*", ok=False, error="No such file")
    world.wait(6)
    timeline, chat = boss.read(page(world, turn)).split("What the chat shows")
    assert re.search(r"2 thoughts .*Waiting for approval 3(\.\d)?s Read \*notes\* \d+ms No such file", timeline)
    assert "⏳ main Draft Clawing… • Read *notes* (failed)" in chat
    turn.answer("It is missing.")
    world.wait(2)
    assert boss.read(page(world, turn)).endswith("✅ main It is missing.")


def test_a_long_turn_is_shown_a_window_at_a_time(world, boss):
    turn = world.ask()
    pair = {"type": "tool.started", "name": "read"}, {"type": "tool.finished", "ok": True}
    world.send(*({"turn": turn.key, "call": n, "title": f"Step {n}.", **event} for n in range(150) for event in pair))
    assert "Events 103 to 302 of 302" in boss.read(page(world, turn))
    assert "Step 0." not in boss.read(page(world, turn))
    assert "Step 0." in boss.read(page(world, turn), **{"from": 0})


def test_only_an_admin_can_retry_a_failed_delivery(world, boss, visitor, monkeypatch):
    turn = world.ask(progress=False, receipt=False)
    with monkeypatch.context() as patch:
        patch.delenv("DISCORD_BOT_TOKEN")
        turn.answer("Here it is.")
    retry, reader = f"/deliveries/{Delivery.objects.get().pk}/retry", visitor(agent="main")
    assert "Retry" in boss.read(page(world, turn)) and "Retry" not in reader.read(page(world, turn))
    assert (reader.post(retry).status_code, boss.get(retry).status_code) == (403, 405)
    for _ in range(2):
        boss.post(retry)
        world.wait(2)
    assert turn.shown() == ["Here it is."]
    assert re.search("nothing to retry.*Reply Delivered.*Landed", boss.read(page(world, turn)))


def test_a_proactive_message_that_was_lost_needs_attention_and_can_be_read_whole(world, boss):
    text = "Good morning. " * 1000
    world.send({"type": "reply", "text": text, "chat": {"platform": "irc", "channel": "lobby"}})
    assert re.search("Needs attention .*A message to lobby: Good morning.*Not delivered", boss.read("/"))
    address = f"/deliveries/{Delivery.objects.get().pk}"
    assert "Read the whole message" in boss.read(address)
    assert boss.get(f"{address}/text").text == text


def test_a_conversation_sets_belief_beside_receipt_with_the_note(world, boss):
    first = world.ask("First")
    first.answer("This arrived.")
    world.configure(f"/settings/discord/{first.channel}", visible_replies="message_tool_only")
    world.ask("Second", channel=first.channel).answer("Shall I delete it?")
    words = boss.read(page(world, first, "/conversation"))
    assert re.search(r"Shall I delete it\? Answer Nothing\..*Withheld.*This arrived. Answer This arrived.", words)
    assert " ".join(first.read("context")["note"].split()) in words


def test_history_searches_filters_and_pages(world, boss):
    wanted = world.ask("Restore 100% of the BACKUP", agent="ops")
    wanted.answer()
    world.send(*({"type": "message.received", "turn": key(), "text": f"Filler {n}"} for n in range(45)))
    link = f"https://discord.com/channels/1/{wanted.channel}/{wanted.message}"
    for query in ({"q": "backup restore"}, {"q": "%"}, {"q": link}, {"agent": "ops"}, {"state": "responded"}):
        words = boss.read("/history", **query)
        assert "Restore 100%" in words and "Filler" not in words, query
    assert "No request matches" in boss.read("/history", q="backup", state="error")
    older = re.search(r'href="(\?[^"]*)" rel="next"', boss.get("/history", {"q": "filler"}).text)[1]
    assert re.findall(r"Filler (\d+)", boss.get(f"/history{older.replace('&amp;', '&')}").text) == list("43210")


def test_jobs_show_their_schedule_runs_and_message(world, boss):
    world.send({"type": "job.scheduled", "job": "j", "name": "Briefing", "cron": "0 7 * * *", "tz": "Europe/Paris"})
    assert "At 07:00 every day (Europe/Paris)" in boss.read("/jobs") and "Not run yet" in boss.read("/jobs")
    world.send(*({"type": "job.finished", "job": "j", "ok": n != 28, "delivery": "failed"} for n in range(30)))
    assert "Succeeded Not delivered" in boss.read("/jobs")
    assert "Recent runs: 23 succeeded, 1 failed" in boss.get("/jobs").text


def test_insights_count_on_the_viewers_clock(world, boss):
    world.clock.moment = world.clock.moment.replace(year=2031, month=3, day=10, hour=20, minute=0)
    for seconds in (10, 20, 30):
        turn = world.ask()
        world.wait(seconds)
        turn.answer()
    eventful(world, "Deploy")
    boss.cookies["zone"] = "Asia/Tokyo"
    words = boss.read("/insights", period="30d")
    assert "Requests 4 Median answer time 20s 95% answered within 30s Replies delivered 75%" in words
    assert "Mar 10 0 0 0 0 0 Mar 11 3 0 1 0 0" in words and words.endswith("Deploy 1")


def test_a_failed_call_is_counted_once_whichever_of_its_events_comes_first(world):
    turn = world.ask()
    turn.send("tool.finished", call="early", ok=False)
    turn.send("tool.started", call="early", name="exec")
    turn.send("tool.started", call="slow", name="browser")
    for _ in range(12):
        turn.tool()
    turn.send("tool.finished", call="slow", ok=False)
    assert sorted(ToolCall.objects.filter(state="failed").values_list("name", flat=True)) == ["browser", "exec"]


@pytest.mark.parametrize("by", ["agent", "channel"])
def test_a_user_sees_nothing_beyond_their_grants(world, visitor, by):
    mine, hidden = eventful(world, "Granted", agent="mine"), eventful(world, "Hidden", agent="hidden-agent")
    reader = visitor(**{by: getattr(mine, by)})
    for path in (*LISTS, page(world, mine), page(world, mine, "/conversation")):
        response = reader.get(path)
        assert not re.search(f"Hidden|hidden-agent|{hidden.channel}", response.text), path
        assert ("Granted" in response.text) == (path != "/jobs"), path
    withheld = f"/deliveries/{world.row(hidden).deliveries.get().pk}"
    for path in (page(world, hidden), page(world, hidden, "/conversation"), withheld, f"{withheld}/text"):
        assert reader.get(path).status_code == 404
    assert reader.get("/admin/", follow=True).status_code == 403
    assert "No requests in this period" in visitor("nobody").read("/insights")


def test_what_a_turn_sent_to_another_chat_is_only_for_those_granted_that_chat(world, boss, visitor):
    turn = world.ask()
    elsewhere = {"platform": "discord", "channel": world.channel()}
    turn.send("reply.reported", text="For the managers", kind="tool", outcome="failed", chat=elsewhere)
    reader = visitor(channel=turn.channel)
    assert "For the managers" in boss.read(page(world, turn))
    for path in ("/", page(world, turn), page(world, turn, "/conversation")):
        assert "For the managers" not in reader.read(path)


def test_html_in_chat_text_stays_text(world, boss):
    markup = '"><blink>bold</blink>'
    chat = {"platform": "discord", "channel": world.channel(), "name": markup}
    turn = eventful(world, markup, agent=markup, channel=chat["channel"], fields={"chat": chat, "sender_name": markup})
    admin = "/admin/lifecycle/channel/", "/admin/lifecycle/agent/", "/admin/auth/user/add/"
    for path in (*LISTS, *admin, page(world, turn), page(world, turn, "/conversation")):
        text = boss.get(path).text
        assert "<blink" not in text and "&lt;blink&gt;" in text, path


@pytest.mark.parametrize("value", ["", "-1", "0", "²", "9" * 400, "\0", "../x", "Europe"])
def test_a_mangled_address_still_gives_a_page(world, boss, value):
    turn = eventful(world)
    query = dict.fromkeys(("q", "state", "agent", "channel", "period", "before", "from"), value)
    boss.cookies["zone"] = value.replace("\0", "")
    for path in (*LISTS, page(world, turn), page(world, turn, "/conversation")):
        assert boss.read(path, **query)
    assert boss.get(f"/turns/{'9' * 30}").status_code == 404


def test_no_page_makes_more_queries_for_more_rows(world, boss):
    turn = eventful(world)

    def queries():
        counts = {}
        for path in (*LISTS, page(world, turn), page(world, turn, "/conversation")):
            with CaptureQueriesContext(connection) as captured:
                boss.read(path)
            counts[path] = len(captured)
        return counts

    world.ask(channel=turn.channel).tool()
    world.wait(1)  # for its channel to be looked up
    few = queries()
    for _ in range(3):
        eventful(world)
        world.ask(channel=turn.channel).tool()
        turn.send("reply", text="More.", kind="tool")
        world.clock.moment += timedelta(seconds=1)
    assert queries() == few
