"""One suite for all four platforms, each with its real client library against its stand-in. Then each one's ways."""

import re
from datetime import timedelta

import pytest

from lifecycle.models import Channel, Delivery
from narration import platforms, tasks
from narration.delivery.attempts import REPEAT_LABEL
from narration.models import Draft, RateLimit
from tests.narration.places import on
from tests.rig import mattermost, slack, telegram
from tests.rig.agent import key
from tests.rig.background import free_port
from tests.rig.chat import Refusal

RECEIPT = r"(?:-# )?🛠️ 1 tool call · ⏱️ \d+s"


def test_a_turn_gets_reactions_a_draft_and_an_answer_with_a_receipt(place):
    turn = place.ask()
    assert turn.reactions() == [place.working]
    turn.work()
    assert turn.shown() == ["Clawing…\n• Read the notes"]
    turn.work("Search the logs", seconds=6)
    assert turn.shown() == ["Clawing…\n• Read the notes\n• Search the logs"]
    turn.answer()
    *draft, answer = turn.shown()
    assert re.fullmatch(r"All is in order\.\n(-# )?🛠️ 2 tool calls · ⏱️ 9s", answer)
    assert draft == (["🛠️ 2 tool calls · ⏱️ 9s"] if place.name in ("telegram", "mattermost") else [])
    assert (turn.state(), turn.reactions()) == ("responded", [place.done])
    assert turn.delivery().message_ids[0] in place.server.messages
    assert "room-" in Channel.objects.get(key=turn.channel).name


def test_silence_leaves_nothing_behind(place):
    turn = place.ask()
    turn.answer("NO_REPLY")
    assert (turn.state(), turn.shown(), turn.reactions()) == ("silent", [], [])


def test_an_error_is_told_once_and_the_draft_keeps_its_steps(place):
    turn = place.ask()
    turn.work()
    turn.send("turn.finished", outcome="error", error="The model is overloaded")
    place.world.wait(5)
    draft, notice = turn.shown()
    assert draft == "Stopped before it finished.\n• Read the notes" and "The model is overloaded" in notice
    assert turn.reactions() == [place.trouble]


def test_a_stall_shows_until_life_returns(place):
    turn = place.ask(stall_seconds=5)
    place.world.wait(7)
    assert turn.reactions() == ["🥱" if place.name == "telegram" else place.trouble]
    assert turn.shown()[0].startswith("⚠️")
    turn.work(seconds=2)
    assert (turn.reactions(), turn.shown()) == ([place.working], ["Clawing…\n• Read the notes"])


def test_a_long_answer_arrives_whole_and_in_order_within_the_limits(place):
    turn, words = place.ask(), [f"a{i}<&>🙂" for i in range(2500)]
    turn.work(seconds=0)
    turn.answer(" ".join(words), seconds=30)
    body, receipt = " ".join(turn.shown()).split("\n")
    assert len(turn.shown()) > 1 and body.split() == words and re.fullmatch(RECEIPT, receipt)
    assert {call["status"] for call in turn.calls("create")} == {200}


def test_text_that_looks_like_markup_arrives_unchanged(place):
    text = "Use <b>tags</b> if a < b & c > d &amp; so on.\n\n  snake_case_name, __init__.py, 2*3*4\n1. one\n3. three"
    turn = place.ask()
    turn.answer(text)
    assert turn.shown() == [text]


def test_everything_stays_in_its_thread(place):
    channel = place.server.new_channel()
    thread = place.server.new_thread(channel)
    turn = place.ask(channel, thread)
    turn.work()
    place.fail(turn.channel, "drop", match="in order")
    turn.answer()
    assert (turn.state(), turn.reactions()) == ("responded", [place.done])
    if place.name == "discord":
        assert turn.shown() and not place.server.shown(channel)
    else:
        assert {post.thread for post in place.server.posts(channel)} == {thread}


@on("telegram", "mattermost")
def test_a_lost_thread_fails_visibly_and_never_spills_into_its_channel(place):
    turn = place.ask(thread="999")
    turn.answer(seconds=60)
    assert (turn.state(), turn.shown(), len(turn.calls("create"))) == ("undelivered", [], 1)


def test_a_429_is_waited_out_and_delays_no_other_chat(place):
    limited, other = place.ask(), place.ask()
    place.fail(limited.channel, 429, seconds=20)
    limited.answer(seconds=1)
    other.answer(seconds=15)
    assert (len(limited.calls("create")), limited.shown(), other.state()) == (1, [], "responded")
    place.world.wait(6)
    assert (limited.shown(), limited.state()) == (["All is in order."], "responded")


def set_the_clock_back(place):
    """Ours, for an hour. The stand-in shares it, so it forgets the calls that it has counted."""
    place.world.clock.moment -= timedelta(hours=1)
    place.server.windows.clear()


def test_a_429_is_waited_out_and_no_longer_when_the_clock_is_set_back(place):
    limited = place.ask()
    place.fail(limited.channel, 429, seconds=20)
    limited.answer(seconds=1)
    set_the_clock_back(place)
    later = place.ask(limited.channel)
    later.answer(seconds=15)
    assert len(limited.calls("create")) == 1
    place.world.wait(15)
    assert [(turn.state(), turn.reactions()) for turn in (limited, later)] == [("responded", [place.done])] * 2


@on("slack")
def test_a_send_in_doubt_is_still_found_when_the_clock_is_set_back(place):
    turn = place.ask()
    place.server.clock = lambda: place.world.clock.time() - 3600  # ours is an hour fast until it is corrected
    place.fail(turn.channel, "drop")
    turn.answer(seconds=0)
    set_the_clock_back(place)
    place.server.clock = place.world.clock.time
    place.world.wait(10)
    assert (len(turn.shown()), turn.state()) == (1, "responded")


@on("slack")
def test_an_idle_chats_rate_limits_are_deleted(place):
    idle = place.ask()
    idle.answer()
    place.world.be_down_for(3 * 86400)
    (busy := place.ask()).answer()
    tasks.prune_rate_limits()
    keys = " ".join(RateLimit.objects.values_list("key", flat=True))
    assert (idle.channel in keys, busy.channel in keys) == (False, True)


@on("discord", "slack", "mattermost")
@pytest.mark.parametrize("outage", [0, 600])
def test_a_dropped_response_never_doubles_the_answer(place, outage):
    turn = place.ask()
    place.fail(turn.channel, "drop")
    turn.answer("**All** is in [order](https://example.com/?a=1&b=2) 🎉", seconds=0)
    assert turn.delivery().state == "unknown"
    place.world.be_down_for(outage)
    place.world.wait(5)
    assert (len(turn.shown()), turn.state()) == (1, "responded")


@on("telegram")
def test_where_nothing_can_be_looked_up_a_resend_is_labelled(place):
    turn = place.ask()
    place.fail(turn.channel, "drop")
    turn.answer(seconds=0)
    assert turn.delivery().state == "unknown"
    place.world.wait(5)
    assert turn.shown() == ["All is in order.", f"{REPEAT_LABEL}All is in order."]


def test_a_draft_whose_response_is_dropped_is_not_posted_twice(place):
    turn = place.ask()
    place.fail(turn.channel, "drop")
    turn.work(seconds=20)
    assert len(turn.shown()) == 1


def test_server_errors_are_retried(place):
    turn = place.ask()
    place.fail(turn.channel, 502, times=4)
    turn.answer(seconds=30)
    (answer,) = turn.shown()
    assert (answer.removeprefix(REPEAT_LABEL), turn.state()) == ("All is in order.", "responded")


def test_an_error_notice_outlasts_a_server_error(place):
    turn = place.ask()
    place.fail(turn.channel, 502)
    turn.send("turn.finished", outcome="error", error="The model is overloaded")
    place.world.wait(10)
    assert ["The model is overloaded" in text for text in turn.shown()] == [True]


@on("slack", "telegram", "mattermost")
def test_an_unreachable_platform_causes_no_doubt(place, monkeypatch):
    variable, turn = f"{place.name.upper()}_API_URL", place.ask()
    monkeypatch.setenv(variable, f"http://127.0.0.1:{free_port()}")
    turn.answer()
    assert turn.delivery().reason.endswith("could not be reached.")
    monkeypatch.setenv(variable, place.server.url)
    place.world.wait(10)
    assert turn.shown() == ["All is in order."]


def test_a_refusal_is_not_retried_and_names_its_fix(place):
    turn = place.ask()
    place.fail(turn.channel, 403, times=99)
    turn.answer(seconds=60)
    assert (turn.state(), turn.reactions(), len(turn.calls("create"))) == ("undelivered", [place.trouble], 1)
    assert re.search(r"refused: .* (Give|Invite|Add) the bot", turn.delivery().reason)


@on("slack", "telegram", "mattermost")
def test_a_revoked_token_stops_all_calls_and_is_never_written_down(place, caplog):
    caplog.set_level("WARNING")
    token = platforms.bot(place.name, "").token
    place.server.revoked.add(token)
    turn = place.ask()
    turn.work()
    turn.answer(seconds=30)
    assert len(place.server.log) == 1 and f"{place.name.upper()}_BOT_TOKEN" in turn.delivery().reason
    assert token not in f"{caplog.text}{list(Delivery.objects.values())}{list(Draft.objects.values())}"


def test_a_deleted_draft_and_request_do_not_cost_the_answer(place):
    turn = place.ask()
    turn.work()
    place.server.messages.clear()
    turn.answer()
    assert (len(turn.shown()), turn.state()) == (1, "responded")


@pytest.mark.parametrize("emoji", ["🎉", "🦞"])
def test_the_done_reaction_can_be_chosen_and_falls_back_where_it_is_unknown(place, emoji):
    turn = place.ask(done_reaction=emoji)
    turn.answer()
    known = {"discord": emoji, "telegram": "🎉"}.get(place.name, "tada")
    assert turn.reactions() == [known if emoji == "🎉" or place.name == "discord" else place.done]


@on("slack", "mattermost")
@pytest.mark.parametrize("landed", [True, False])
def test_an_answer_that_its_sender_gave_up_on_is_delivered_only_if_missing(place, landed):
    turn, text = place.ask(), "Done 🎉 🤩 🇩🇪 👍🏽 🟢 if a < b, and the notes say the same."
    if landed:
        as_sent = text.replace("<", "&lt;") if place.name == "slack" else text
        place.server.store(turn.channel, "", text, body={"text": as_sent})
    place.server.say(turn.channel, text)
    for _ in range(20):
        place.server.say(turn.channel, "Chatter")
    turn.send("reply.reported", text=text, outcome="unknown", rescue=True)
    turn.send("turn.finished", outcome="ok")
    place.world.wait(5)
    assert (turn.shown(), turn.state()) == ([text], "responded")


@on("slack", "mattermost")
def test_a_rescue_looks_back_to_the_request_when_a_backlog_has_no_dates(place):
    turn = place.ask()
    channel, chat = turn.channel, {"platform": place.name, "channel": turn.channel}
    request = place.server.say(channel, "Is it safe?")
    place.server.store(channel, "", "Yes, it is safe.", body={"text": "Yes, it is safe."})
    place.world.wait(60)
    place.world.send(
        {"type": "message.received", "turn": "late", "text": "Is it safe?", "chat": chat, "message": request},
        {"type": "reply.reported", "turn": "late", "text": "Yes, it is safe.", "outcome": "unknown", "rescue": True},
    )
    place.world.wait(5)
    assert turn.shown() == ["Yes, it is safe."]


@pytest.mark.parametrize(
    ("place", "user", "channel"),
    [("slack", slack.USER, slack.DIRECT), ("telegram", *[telegram.DIRECT] * 2), ("mattermost", "u", mattermost.DIRECT)],
    indirect=["place"],
)
def test_a_direct_chat_may_be_named_by_its_user(place, user, channel):
    turn = place.ask(channel, named=f"user:{user}")
    turn.answer()
    assert (turn.shown(), turn.reactions()) == (["All is in order."], [place.done])


@pytest.mark.parametrize(
    ("place", "path"), [("slack", "/api"), ("telegram", "/"), ("mattermost", "/api/v4/")], indirect=["place"]
)
def test_an_address_works_as_people_write_it(place, path, monkeypatch):
    monkeypatch.setenv(f"{place.name.upper()}_API_URL", place.server.root + path)
    assert "bot" in platforms.call(platforms.bot(place.name, "").identify())


@pytest.mark.parametrize(
    ("place", "user", "crowd"),
    [("slack", "<@U0ASKER>", "<!channel>"), ("telegram", "@asker", None), ("mattermost", "@asker", "@channel")],
    indirect=["place"],
)
def test_only_an_answer_pings_and_never_a_crowd(place, user, crowd):
    turn = place.ask()
    turn.work(f"Ask {user} {crowd}")
    turn.work(f"Ask {user} again", seconds=6)
    turn.answer(f"Done, {user} {crowd}")
    sent = [call["content"] for call in turn.calls("create", "edit")]
    assert [text.startswith("Done") for text in sent if user in text] == [True]
    assert not (crowd and crowd in "".join(sent))
    draft = turn.calls("create")[0]["body"]
    assert draft.get("unfurl_links") is False or draft.get("disable_notification") or draft.get("silent")
    assert "reply_parameters" not in draft


@on("slack")
def test_slack_drafts_share_one_edit_budget(place):
    turns = [place.ask() for _ in range(12)]
    for step in range(7):
        for turn in turns:
            turn.work(f"Step {step}", seconds=0)
        place.world.wait(7)
    edits = [call for call in place.server.log if call["kind"] == "edit"]
    assert len(edits) == 50 and {call["status"] for call in edits} == {200}


@on("slack")
def test_a_429_on_a_slack_edit_stops_every_edit_and_no_answer(place):
    first, second = place.ask(), place.ask()
    place.fail(first.channel, 429, kind="edit", seconds=50)
    for turn in (first, second, first, second):
        turn.work(key(), seconds=6)
    first.answer(seconds=1)
    assert (len(first.calls("edit")), second.calls("edit"), first.state()) == (1, [], "responded")


@on("slack")
def test_without_the_history_scope_slack_labels_a_resend(place):
    place.server.scopes.remove("channels:history")
    turn = place.ask()
    place.fail(turn.channel, "drop")
    turn.answer()
    assert turn.shown()[1].startswith(REPEAT_LABEL)


@on("telegram")
def test_a_busy_telegram_group_stays_within_twenty_calls_a_minute(place):
    channel = place.server.new_channel()
    turns = [place.ask(channel) for _ in range(8)]
    for turn in turns:
        turn.work(seconds=2)
    for turn in turns:
        turn.answer(seconds=1)
    place.world.wait(180)
    assert {call["status"] for call in turns[0].calls()} == {200}
    assert [turn.reactions() for turn in turns] == [["👍"]] * 8


@on("telegram")
def test_telegram_is_not_told_the_general_topic(place):
    turn = place.ask(thread=telegram.GENERAL)
    turn.answer()
    assert turn.shown() == ["All is in order."]


@on("telegram")
def test_a_telegram_group_is_followed_when_it_becomes_a_supergroup(place):
    turn, supergroup = place.ask("-5000"), place.server.new_channel()
    place.server.migrated[turn.channel] = supergroup
    turn.work()
    turn.answer()
    draft, answer = place.server.shown(supergroup)
    assert re.fullmatch(RECEIPT, draft) and answer.startswith("All is in order.") and turn.state() == "responded"
    assert not place.server.calls(supergroup, "reaction")  # the request's id means another message there


@on("telegram")
def test_formatting_that_telegram_refuses_does_not_cost_the_words(place):
    turn = place.ask()
    place.fail(turn.channel, Refusal(400, "Bad Request: entity URL is invalid: Wrong HTTP URL"))
    turn.answer("See **the** [notes](https://example.com).")
    assert turn.shown() == ["See the notes (https://example.com)."]


@on("telegram")
def test_no_link_is_lost_past_telegrams_hundredth_entity(place):
    turn, urls = place.ask(), [f"https://example.com/{n}" for n in range(90)]
    turn.answer("\n".join(f"- **A** `b` [c]({url})" for url in urls), seconds=10)
    entities = [entity for post in place.server.posts(turn.channel) for entity in post.body["entities"]]
    assert [entity["url"] for entity in entities if "url" in entity] == urls


@on("slack", "telegram")
def test_a_path_is_the_same_in_the_draft_and_in_the_answer(place):
    turn, path = place.ask(), r"\\nas\_share_\.cache"
    turn.work(path)
    assert turn.shown()[0].replace("\u200b", "") == f"Clawing…\n• {path}"
    turn.answer(path)
    assert turn.shown()[-1].replace("\u200b", "").startswith(f"{path}\n")


@on("slack", "telegram")
def test_an_agents_error_keeps_its_backslashes(place):
    turn = place.ask()
    turn.send("reply", kind="error", text=r"Cannot open \\nas\.cache")
    assert turn.shown() == [r"Cannot open \\nas\.cache"]


@on("mattermost")
@pytest.mark.parametrize(("lookup", "pinged"), [("none", ["asker"]), (403, []), (502, [])])
def test_a_mattermost_answer_pings_only_names_that_are_known_to_be_users(place, lookup, pinged):
    turn = place.ask()
    place.fail("", lookup, kind="users")
    turn.answer("Done, @asker and @developers.")
    (answer,) = turn.shown()
    assert (re.findall(r"@(\w+)", answer), turn.state()) == (pinged, "responded")


@on("mattermost")
def test_a_mattermost_thread_may_be_named_by_a_reply(place):
    channel = place.server.new_channel()
    root = place.server.new_thread(channel)
    turn = place.ask(channel, place.server.say(channel, "A reply", root))
    turn.answer()
    assert [post.thread for post in place.server.posts(channel)] == [root]


@on("mattermost")
@pytest.mark.parametrize("deleted", [True, False])
def test_mattermosts_permissions_are_blamed_only_for_a_post_that_exists(place, deleted):
    turn = place.ask()
    turn.work()
    if deleted:
        place.server.messages.clear()
    else:
        place.fail(turn.channel, 403, kind="edit")
    turn.work("More", seconds=6)
    assert [call["status"] for call in place.server.log if call["kind"] == "edit"] == [403]
    assert ("let it create and edit posts" in Draft.objects.get().problem) != deleted


@on("telegram")
@pytest.mark.parametrize("lookup", ["none", 502])
def test_a_telegram_channels_direct_message_is_answered_in_its_topic(place, lookup):
    channel = place.server.new_channel()
    place.server.direct_messages.add(channel)
    turn = place.ask(channel, topic := place.server.new_thread(channel))
    place.fail(channel, lookup, kind="getChat")
    turn.answer()
    assert [(post.thread, post.text) for post in place.server.posts(channel)] == [(topic, "All is in order.")]


def test_a_platform_that_we_cannot_write_to_is_still_tracked(world):
    chat = {"platform": "whatsapp", "channel": "15550100"}
    world.send(
        {"type": "message.received", "turn": "t", "text": "Hello", "chat": chat},
        {"type": "reply.reported", "turn": "t", "text": "My plan", "outcome": "failed"},
    )
    assert "My plan" in world.get("/context", via=world.ingest, **chat)["note"]


def test_the_activity_channel_gets_quiet_posts_that_link_to_their_turn(place):
    operators = place.server.new_channel()
    turn = place.ask(activity_channel={"platform": place.name, "channel": operators})
    turn.send("turn.finished", outcome="error", error="No <b>quota</b> for @here")
    place.world.wait(5)
    shown, sent = "\n".join(place.server.shown(operators)), place.server.calls(operators, "create")
    assert "Task started" in shown and "\n⚠️" in shown and "@here" not in shown
    assert f"/turns/{place.world.row(turn).pk}" in str(sent[0]["body"])
