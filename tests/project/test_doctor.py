"""`doctor` finds the usual mistakes, names each one's fix, and prints no secret."""

import io
import os
import re
import subprocess

import pytest
from django.core.management import CommandError, call_command

from lifecycle import environment
from lifecycle.sources.openclaw.install import bridge
from narration.narrator import prompt
from tests.rig.agent import key
from tests.rig.background import free_port, serve
from tests.rig.discord import Fault
from tests.rig.mattermost import Mattermost
from tests.rig.model import Model
from tests.rig.product import COMMAND
from tests.rig.receivers import Phone
from tests.rig.slack import Slack
from tests.rig.telegram import Telegram


@pytest.fixture(autouse=True)
def no_agents_of_the_developer(tmp_path, monkeypatch):
    for name in ("CLAUDE_CONFIG_DIR", "OPENCLAW_STATE_DIR", "OPENCLAW_WEB_HOME"):
        monkeypatch.setenv(name, str(tmp_path))


def doctor():
    """Whether it passed, and what it printed."""
    out = io.StringIO()
    try:
        call_command("doctor", stdout=out)
    except CommandError:
        return False, out.getvalue()
    return True, out.getvalue()


def use(world, monkeypatch, server):
    monkeypatch.setenv(f"{server.name.upper()}_BOT_TOKEN", token := server.token + key())
    monkeypatch.setenv(f"{server.name.upper()}_API_URL", server.url)
    chat = {"platform": server.name, "channel": server.new_channel()}
    world.send({"type": "message.received", "turn": key(), "text": "Hello", "chat": chat})
    return token


@pytest.fixture
def alerted(world):
    assert world.admin.post("/alerts", json={"url": Phone().url}).status_code == 201


def test_a_sound_set_up_passes_and_nothing_is_posted(world, alerted, monkeypatch):
    servers = Slack(), Telegram(), Mattermost()
    for server in servers:
        use(world, monkeypatch, server)
    world.ask().answer()
    world.wait(1)
    before = dict(world.discord.messages)
    passed, printed = doctor()
    assert passed and printed.endswith("All is well.\n"), printed
    assert printed.count("Signed in as") == 4 and "4 recently used channels" in printed
    assert world.discord.messages == before and not any(server.messages for server in servers)


@pytest.mark.parametrize("kind", [Slack, Telegram, Mattermost])
def test_a_bad_token_names_its_variable_and_is_not_printed(world, monkeypatch, kind):
    server = kind()
    server.revoked.add(token := use(world, monkeypatch, server))
    passed, printed = doctor()
    assert not passed and f"Correct {server.name.upper()}_BOT_TOKEN" in printed and token not in printed


def test_missing_permissions_are_named(world, monkeypatch):
    slack, telegram = Slack(), Telegram()
    slack.scopes, telegram.member = {"chat:write"}, {"status": "restricted", "can_send_messages": False}
    use(world, monkeypatch, slack)
    use(world, monkeypatch, telegram)
    world.ask()
    world.discord.permissions = 274877975616 - 64
    passed, printed = doctor()
    lacking = "Add Reactions.", "Send Messages.", "the reactions:write scope, the history scope"
    assert not passed and all(f"lacks permissions: {names}" in printed for names in lacking), printed


@pytest.mark.parametrize("forum", [False, True])
@pytest.mark.parametrize("named_by_its_parent", [False, True])
def test_a_thread_needs_its_own_permission(world, forum, named_by_its_parent):
    thread = world.discord.new_thread(parent := world.channel())
    world.discord.forums = {parent} if forum else set()
    chat = {"platform": "discord", "channel": parent, "thread": thread}
    world.ask(channel=thread, fields={"chat": chat} if named_by_its_parent else {})
    world.discord.permissions = 274877975616
    assert "No permission is missing in 1 recently used channel" in doctor()[1]
    world.discord.permissions -= 1 << 38
    assert "lacks permissions: Send Messages In Threads." in doctor()[1]


def test_a_locked_thread_and_a_forum_as_the_activity_channel_are_faults(world):
    thread, forum = world.discord.new_thread(world.channel()), world.channel()
    world.discord.locked, world.discord.forums, world.discord.permissions = {thread}, {forum}, 274877975616
    world.ask(channel=thread)
    world.channel(activity_channel={"platform": "discord", "channel": forum})
    passed, printed = doctor()
    assert not passed and "Manage Threads" in printed and "A forum takes no messages" in printed


def test_a_refusal_counts_until_a_later_message_gets_through(world, alerted):
    channel = world.channel()
    world.discord.faults += [Fault(channel, 403), Fault(channel, 403, kind="reaction")]
    world.ask(channel=channel).answer()
    world.wait(2)
    passed, printed = doctor()
    assert not passed and "Missing Permissions" in printed and "draft or reaction was refused" in printed
    world.ask(channel=channel).answer()
    world.wait(2)
    assert doctor()[1].endswith("All is well.\n")


def test_an_account_with_no_token_only_warns(world):
    world.ask(fields={"chat": {"platform": "slack", "channel": "C1", "account": "ops"}})
    world.wait(1)
    passed, printed = doctor()
    assert passed and "Set SLACK_BOT_TOKEN_OPS." in printed


def test_a_service_that_never_ran_is_a_fault(world):
    passed, printed = doctor()
    assert not passed and "Run `openclaw-web serve`" in printed


def test_a_dead_source_and_a_missing_worker_are_faults(world):
    world.send({"type": "heartbeat", "every": 1})
    world.working = False
    world.ask().answer()
    world.wait(40)
    passed, printed = doctor()
    assert not passed and "has been down for" in printed and "Run `openclaw-web worker`" in printed


@pytest.mark.parametrize(
    ("url", "reply", "fix"),
    [
        ("", "OK", "Set UTILITY_MODEL_URL"),
        ("http://127.0.0.1:{}/v1", "OK", "its server is up"),
        (None, 401, "Correct UTILITY_MODEL_KEY"),
        (None, 404, "the model's name"),
        (None, "", "Choose a model"),
    ],
)
def test_a_utility_model_that_does_not_answer(world, monkeypatch, url, reply, fix):
    monkeypatch.setenv("UTILITY_MODEL_URL", world.model.url if url is None else url.format(free_port()))
    monkeypatch.setitem(world.model.narrate, "release notes for typos", reply)
    passed, printed = doctor()
    assert not passed and fix in printed


@pytest.mark.parametrize(
    ("reply", "finding"),
    [
        ("Hm.</think>Reading the changelog.", "It narrates a sample turn: Reading the changelog."),
        ("Reading the changelog failed.", "was dropped, because it speaks of a failure"),
    ],
)
def test_a_utility_model_is_tried_with_the_real_prompt_and_checks(world, monkeypatch, reply, finding):
    monkeypatch.setitem(world.model.narrate, "release notes for typos", reply)
    assert finding in doctor()[1]
    assert prompt.INSTRUCTIONS in world.model.requests("release notes for typos")[-1]["text"]


def test_a_model_that_needs_room_to_reason_is_given_it(world, monkeypatch):
    async def provider(request):
        body = await request.json()
        return Model.respond(body, {"content": "Reading the changelog." if body["max_tokens"] > 1000 else ""})

    monkeypatch.setenv("UTILITY_MODEL_URL", f"http://127.0.0.1:{serve(provider)}/v1")
    assert "It narrates a sample turn" in doctor()[1]


def test_a_bad_line_of_the_env_file_is_named_by_number_only(world):
    environment.env_file().write_text("# Bots\nA=1\n\nSLACK_BOT_TOKEN: hunter2hunter2\nB=2\nhunter3hunter3\n")
    passed, printed = doctor()
    assert not passed and "Line 4 of" in printed and "Line 6 of" in printed and "hunter" not in printed


def test_a_name_in_the_env_file_that_nothing_reads(world):
    names = "SLACK_TOKEN", "redis_url", "OPENCLAW_WEB_HOME", "UTILITY_MODEL_KEY_LOCAL", "OPENAI_API_KEY"
    environment.env_file().write_text("".join(f"{name}={environment.home()}\n" for name in names))
    _, printed = doctor()
    assert "Did you mean SLACK_BOT_TOKEN?" in printed and "Did you mean REDIS_URL?" in printed
    assert "Set it in the environment instead" in printed and printed.count("is not read") == 3


@pytest.mark.parametrize("broken", ["postgres", "sqlite"])
def test_it_survives_a_dead_database_and_queue(tmp_path, discord, broken):
    (tmp_path / "openclaw-web.sqlite3").write_text("not a database, " * 100)
    env = {
        "DATABASE_URL": f"postgres://me:hunter2@127.0.0.1:{free_port()}/web" if broken == "postgres" else "",
        "REDIS_URL": f"redis://:hunter2@127.0.0.1:{free_port()}",
        "DISCORD_BOT_TOKEN": "rig.bot.token",
        "DISCORD_API_URL": discord.url,
    }
    done = subprocess.run([*COMMAND, "doctor"], env=os.environ | env, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (1, "CommandError: 2 faults to fix.\n")
    assert "FAIL  Database" in done.stdout and "correct REDIS_URL" in done.stdout and "Signed in as" in done.stdout
    assert "hunter2" not in done.stdout


def test_it_warns_when_nobody_would_be_alerted_and_fails_when_alerts_do(world):
    assert "Nobody would be alerted" in doctor()[1]
    phone = Phone()
    target = world.admin.post("/alerts", json={"url": phone.url}).json()["id"]
    assert "Nobody would be alerted" not in doctor()[1] and phone.received == []
    phone.status = 401
    world.admin.post(f"/alerts/{target}/test")
    passed, printed = doctor()
    assert not passed and "401" in printed and "s3cret" not in printed


def test_it_notices_a_bridge_that_is_older_than_the_service(world):
    shipped = int(re.search(r"BRIDGE_VERSION = (\d+)", (bridge.SHIPPED / "index.js").read_text())[1])
    assert shipped == bridge.VERSION
    for seq, (says, is_old) in enumerate([({"version": "1"}, True), ({"bridge": shipped}, False)], 1):
        beat = {"boot": "one", "seq": seq, "at": int(world.clock.time() * 1000), "hook": "heartbeat", "every": 20}
        world.ingest.post("/openclaw/records", json={"boot": "one", "records": [{**beat, **says}]}).raise_for_status()
        assert ("older than this service" in doctor()[1]) == is_old
