"""The real gateway's Slack plugin, with one app in a workspace and one installed across an Enterprise Grid."""

import pytest

from tests.openclaw.real import Stage
from tests.openclaw.slack_app import TOKENS, SlackApp
from tests.rig.background import eventually
from tests.rig.discord import Fault
from tests.rig.slack import DIRECT, USER

pytestmark = pytest.mark.gateway


def configure(stage):
    config = stage.gateway.config
    stage.gateway.env["SLACK_API_URL"] = stage.slack.url
    accounts = {name: {"botToken": bot, "appToken": app} for name, (bot, app) in TOKENS.items()}
    accounts["grid"]["replyToMode"] = "first"
    anyone = {"dmPolicy": "open", "allowFrom": ["*"], "groupPolicy": "open"}
    config["channels"]["slack"] = {"enabled": True, "mode": "socket", "accounts": accounts, **anyone}
    config["plugins"]["allow"].append("slack")
    config["plugins"]["entries"]["slack"] = {"enabled": True}


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("openclaw"), plugin="slack") as stage:
        stage.slack = SlackApp()
        configure(stage)
        stage.open()
        assert eventually(lambda: len(stage.slack.sockets) == len(TOKENS), 60)
        yield stage


def answers(stage, channel, tag):
    return [post for post in stage.slack.posts(channel) if post.text.startswith(f"FINAL-{tag}:")]


def is_answered(stage, message):
    return eventually(lambda: stage.slack.reactions.get(message) == ["white_check_mark"], 90)


@pytest.mark.parametrize("place", ["channel", "thread", "direct", "direct-thread"])
@pytest.mark.parametrize("account", TOKENS)
def test_an_answer_that_landed_unconfirmed_is_found_where_openclaw_put_it(stage, account, place):
    slack, tag = stage.slack, next(stage.gateway.tags)
    channel = DIRECT if place.startswith("direct") else slack.new_channel()
    thread = slack.new_thread(channel) if place.endswith("thread") else ""
    slack.faults.append(Fault(channel, "drop", match=f"FINAL-{tag}:", times=1))
    with stage.recording(f"slack-{account}-{place}"):
        message = slack.ask(account, channel, f"Check the notes [case:plain:{tag}]", thread)
        assert is_answered(stage, message)
    assert [post.thread for post in answers(stage, channel, tag)] == [thread or (message if account == "grid" else "")]
    assert stage.turns(f"user:{USER}" if channel == DIRECT else channel)[0]["state"] == "responded"


def test_the_draft_and_a_rescue_go_to_the_answers_thread(stage):
    slack, tag, channel = stage.slack, next(stage.gateway.tags), stage.slack.new_channel()
    slack.faults.append(fault := Fault(channel, 403, match=f"FINAL-{tag}:", times=1))
    message = slack.ask("grid", channel, f"Check the notes [case:few:{tag}]")
    assert is_answered(stage, message)
    assert (fault.times, len(answers(stage, channel, tag))) == (0, 1)
    created = slack.calls(channel, "create")
    assert "Clawing" in created[0]["content"]
    assert {call["body"].get("thread_ts") for call in created} == {message}


def test_a_message_in_a_thread_of_a_direct_chat_steers_the_run_outside_it(stage):
    slack, tags = stage.slack, stage.gateway.tags
    with stage.recording("slack-steered"):
        first = slack.ask("default", DIRECT, f"Check the notes [case:tools:{next(tags)}]")
        assert eventually(lambda: "Clawing" in str(slack.shown(DIRECT)), 60)
        second = slack.ask("default", DIRECT, f"Be brief [case:plain:{next(tags)}]", slack.new_thread(DIRECT))
        assert is_answered(stage, first)
    assert is_answered(stage, second)
