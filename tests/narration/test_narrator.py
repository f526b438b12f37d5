"""The utility model: when it is asked, what it is told, and what becomes of its words."""

from concurrent import futures

from lifecycle.work import network
from narration.models import Narration
from narration.narrator import prompt, schedule
from narration.narrator.asking import narrator
from tests.rig.model import text_of


def work(world, turn, calls, **fields):
    for i in range(calls):
        turn.tool(title=f"Read part {i}", **fields)
        world.wait(0.4)


def test_it_is_asked_at_the_first_work_then_every_four_calls_or_twelve_seconds(world):
    turn = world.ask(agent="narrated")
    world.wait(3)
    assert turn.narrations() == []
    work(world, turn, 10)
    assert len(turn.narrations()) == 3
    world.wait(12)
    assert len(turn.narrations()) == 4
    world.wait(60)
    assert len(turn.narrations()) == 4


def test_a_failure_is_stated_at_once_from_the_facts_and_the_model_is_not_told(world):
    turn = world.ask(agent="narrated")
    world.model.narrate[turn.text] = "Working on the gateway."
    work(world, turn, 1)
    world.wait(5)
    turn.send("subagent.spawned", subagent="s", task="Audit the disks")
    turn.send("subagent.finished", subagent="s", ok=False)
    turn.tool(ok=False, title="Restart the gateway")
    world.wait(1)
    assert turn.shown()[0].splitlines()[1:3] == ["Working on the gateway.", "• Restart the gateway (failed)"]
    told = text_of(turn.narrations()[-1]["body"]["messages"][-1])
    assert told.endswith("Current step: Restart the gateway") and "fail" not in told


def test_a_failure_leaves_the_draft_once_the_step_works(world):
    turn = world.ask(agent="narrated")
    turn.tool(ok=False, title="Restart the gateway")
    world.wait(5)
    assert "• Restart the gateway (failed)" in turn.shown()[0]
    turn.tool(title="Restart the gateway")
    world.wait(5)
    assert "Checking the notes" in turn.shown()[0] and "failed" not in turn.shown()[0]


def test_a_dropped_line_gives_way_to_tool_lines_until_the_next_good_one(world):
    turn = world.ask(agent="narrated")
    work(world, turn, 5)
    world.model.narrate[turn.text] = "Reading the notes. That failed."
    work(world, turn, 4)
    world.wait(3)
    assert "• Read part" in turn.shown()[0] and "Checking" not in turn.shown()[0]
    work(world, turn, 8)
    del world.model.narrate[turn.text]
    work(world, turn, 4)
    world.wait(3)
    assert "Checking the notes" in turn.shown()[0] and "failed" not in str(turn.calls())


def test_a_failed_request_is_logged_with_its_reason(world, caplog):
    turn = world.ask(agent="narrated")
    world.model.narrate[turn.text] = ""
    work(world, turn, 1)
    assert "The utility model utility failed: UnfinishedError: its answer had no text" in caplog.text


def test_unchanged_words_are_not_edited_in(world):
    turn = world.ask(agent="narrated")
    world.model.narrate[turn.text] = "Reading the notes one by one."
    work(world, turn, 20)
    assert turn.shown() == ["Clawing…\nReading the notes one by one."] and turn.calls("edit") == []


def test_only_an_explicit_model_is_ever_asked(world, monkeypatch):
    unnamed, off = world.ask(), world.ask(agent="narrated", narration=False)
    by_default = world.ask(utility_model="small")
    for turn in (unnamed, off, by_default):
        work(world, turn, 1)
    assert [[request["model"] for request in turn.narrations()] for turn in (unnamed, off, by_default)] == [
        [],
        [],
        ["small"],
    ]
    world.configure("/agents/narrated", utility_provider="elsewhere")
    unaddressed = world.ask(agent="narrated")
    work(world, unaddressed, 5)
    assert unaddressed.narrations() == [] and "Read part" in unaddressed.shown()[0]


def test_tool_lines_return_after_two_failures_and_narration_after_a_rest(world):
    turn = world.ask(agent="narrated")
    work(world, turn, 5)
    world.model.narrate[turn.text] = 500
    work(world, turn, 1, ok=False)
    assert "Checking the notes" in turn.shown()[0]
    work(world, turn, 3, ok=False)
    assert "• Read part" in turn.shown()[0] and len(turn.narrations()) == 4
    del world.model.narrate[turn.text]
    world.wait(61)
    assert "Checking the notes" in turn.shown()[0]


def test_input_and_requests_are_bounded(world, monkeypatch):
    monkeypatch.setattr(schedule, "MOST_REQUESTS", 3)
    turn = world.ask("Go on. " * 5000, agent="narrated")
    for i in range(12):
        turn.send("subagent.spawned", subagent=str(i), task="word " * 300)
        turn.tool(title=f"{i} " + "word " * 100, ok=False)
        world.wait(1)
    world.wait(10)
    requests = world.model.requests("Go on. Go on.")
    assert len(requests) == 3 and "• 11 word" in turn.shown()[0]
    assert len("".join(map(text_of, prompt.messages(prompt.Work.of("x " * 9000, world.facts(turn)))))) <= 4000


def test_a_slow_model_delays_no_answer_and_its_late_words_touch_nothing(world, monkeypatch):
    answer, start = futures.Future(), network.start

    def hold_the_model(call):
        if call.cr_code is not narrator.kind.call.__code__:
            return start(call)
        call.close()
        return answer

    monkeypatch.setattr(network, "start", hold_the_model)
    monkeypatch.setattr(narrator, "run", narrator.step)
    turn = world.ask(agent="narrated")
    work(world, turn, 9)
    turn.answer()
    world.wait(1)
    assert Narration.objects.get().holder and len(turn.shown()) == 1 and turn.reactions() == ["✅"]
    calls = len(turn.calls())
    answer.set_result("Reading the notes.")
    narrator.step()
    world.wait(1)
    assert len(turn.calls()) == calls and [*Narration.objects.values_list("text", "holder")] == [("", "")]


def test_a_failure_costs_one_edit_and_stays_in_view(world):
    turn = world.ask(agent="narrated")
    turn.tool()
    world.wait(2)
    turn.tool(title="Restart the gateway", ok=False)
    world.wait(2)
    assert len(turn.calls("edit")) == 1
    work(world, turn, 8)
    world.wait(2)
    assert "• Restart the gateway (failed)" in turn.shown()[0]
