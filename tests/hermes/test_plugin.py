"""The cases that the real gateway cannot be made to show, on a small adapter of the same shape."""

import asyncio
import logging
import sys
from datetime import timedelta
from types import SimpleNamespace

import pytest

from lifecycle.core.note import NoteItem, write_note
from lifecycle.sources.hermes.plugin.note import without_repeats
from openclaw_web import client

sys.modules["lifecycle.sources.hermes.plugin.client"] = client  # `connect` copies it there

from lifecycle.sources.hermes.plugin import adapters, answers, batches, handling, hooks, tags  # noqa: E402

logger = logging.getLogger(__name__)  # the plugin looks for one beside the adapter
SOURCE = SimpleNamespace(
    platform=SimpleNamespace(value="discord"), chat_id="7", chat_type="dm", thread_id=None, user_id="8", user_name="Zoë"
)


@pytest.fixture(autouse=True)
def no_discord_library(monkeypatch):
    """The plugin would wrap the real one, which other tests use."""
    monkeypatch.setitem(sys.modules, "discord.abc", None)


def message(text="Hello"):
    return SimpleNamespace(source=SOURCE, text=text, message_id="9", internal=False)


class Adapter:
    platform, MAX_MESSAGE_LENGTH = SimpleNamespace(value="discord"), 2000
    is_connected = True

    def __init__(self, result):
        self.result, self.sent = result, []

    async def send(self, chat_id, content, metadata=None):
        self.sent.append(content)
        if isinstance(self.result, Exception):
            raise self.result
        return self.result

    async def edit_message(self, chat_id, message_id, content): ...

    async def on_processing_complete(self, event, outcome): ...

    def get_pending_message(self, session_key): ...

    def extract_media(self, content):
        return [(content.removeprefix("MEDIA:"), False)], ""

    def filter_local_delivery_paths(self, file_paths): ...

    async def send_document(self, chat_id, file_path):
        return await self.send(chat_id, "A file")

    async def send_multiple_images(self, chat_id, images):
        if not self.result.success:
            logger.warning("Skipping an image")

    send_image_file = send_video = send_voice = send_image = send_animation = send_document


class Bridge:
    def __init__(self, receipt=lambda turn: "-# counts"):
        self.records, self.receipt = [], receipt
        self.translator = SimpleNamespace(turn_with_receipt=lambda handling: "turn")

    def record(self, kind, **fields):
        self.records.append({"kind": kind, **fields})

    def start(self):
        return False

    def note(self, chat, conversation):
        return ""

    def report_fault(self, fault):
        self.record("fault")


def answer(bridge, adapter, *texts):
    """Handle a message as Hermes does, and then send each text."""

    async def respond(event):
        return texts[0]

    async def process():
        await adapters._watch(bridge, adapter, respond)(message())
        return [await adapter.send("7", text) for text in texts]

    return asyncio.run(process())


def result(success, message_id=None, error=None, raw_response=None):
    return SimpleNamespace(success=success, message_id=message_id, error=error, raw_response=raw_response)


@pytest.mark.parametrize(
    ("returned", "text", "outcome"),
    [
        (result(True, "1"), "Yes", "delivered"),
        (result(True), "Yes", "unknown"),
        (result(False, error="Forbidden"), "Yes", "failed"),
        (result(False, error="Timed out"), "Yes", "unknown"),
        (result(False, error="[Errno 104] Connection reset by peer"), "Yes", "unknown"),
        (result(False, error="httpx.ReadError: "), "Yes", "unknown"),
        (result(False, error="502 Bad Gateway (error code: 0)"), "Yes", "unknown"),
        (result(False, error="403 Forbidden (error code: 50013)"), "Yes", "failed"),
        (result(True, "1", raw_response={"warnings": ["A later part failed"]}), "Yes", "unknown"),
        (result(False, error="Forbidden"), "Yes " * 600, "unknown"),
        ({"ok": True}, "Yes", "unknown"),
    ],
)
def test_what_a_send_proves(returned, text, outcome):
    bridge = Bridge()
    assert answer(bridge, Adapter(returned), text) == [returned]
    assert bridge.records[-1]["outcome"] == outcome


def test_an_adapter_s_error_reaches_hermes_and_proves_nothing():
    bridge = Bridge()
    with pytest.raises(ConnectionError):
        answer(bridge, Adapter(ConnectionError()), "Yes")
    assert bridge.records[-1]["outcome"] == "unknown"


def test_the_receipt_goes_under_the_answer_and_its_retries_alone():
    adapter = Adapter(result(False, error="Bad gateway"))
    answer(Bridge(), adapter, "Yes", "Yes", "Delivery failed")
    assert adapter.sent == ["Yes\n-# counts", "Yes\n-# counts", "Delivery failed"]


def test_a_fault_of_ours_does_not_stop_the_answer():
    adapter = Adapter(result(True, "1"))
    answer(Bridge(receipt=lambda turn: 1 / 0), adapter, "Yes")
    assert adapter.sent == ["Yes"]


def files_after(adapter, act):
    """What the plugin last recorded of each file, once `act` has followed the handling of a message."""
    bridge = Bridge()

    async def respond(event): ...

    async def process():
        await adapters._watch(bridge, adapter, respond)(message())
        await act()

    asyncio.run(process())
    return {path: outcome for record in bridge.records for path, outcome in record.get("files", {}).items()}


def test_a_tag_that_hermes_takes_out_of_the_answer_is_expected():
    adapter = Adapter(None)

    async def extract():
        assert adapter.extract_media("MEDIA:/speech.ogg") == ([("/speech.ogg", False)], "")

    assert files_after(adapter, extract) == {"/speech.ogg": "failed"}


@pytest.mark.parametrize(
    ("returned", "outcome"),
    [
        (result(True, "1"), "delivered"),
        (result(False, error="File not found"), "failed"),
        (result(False, error="Timed out"), "unknown"),
    ],
)
def test_what_the_send_of_a_file_proves(returned, outcome):
    adapter = Adapter(returned)
    assert files_after(adapter, lambda: adapter.send_document("7", file_path="/a.pdf")) == {"/a.pdf": outcome}


@pytest.mark.parametrize(
    ("success", "level", "is_connected", "outcome"),
    [
        (True, "WARNING", True, "delivered"),
        (False, "WARNING", True, "unknown"),
        (False, "ERROR", True, "unknown"),
        (True, "WARNING", False, "unknown"),
    ],
)
def test_a_batch_of_images_counts_only_if_no_warning_can_be_missed(caplog, success, level, is_connected, outcome):
    caplog.set_level(level, logger.name)
    adapter = Adapter(result(success))
    adapter.is_connected = is_connected
    images = [("file:///a%20b.png", "")]
    assert files_after(adapter, lambda: adapter.send_multiple_images("7", images)) == {"/a b.png": outcome}


@pytest.mark.parametrize("posted", [SimpleNamespace(id=5), (SimpleNamespace(id=5), SimpleNamespace(id=6))])
def test_a_batch_s_message_is_read_from_the_platform_s_library(monkeypatch, posted):
    class Bot:
        async def send_media_group(self):
            return posted

    seen = []
    monkeypatch.setitem(sys.modules, "telegram", SimpleNamespace(Bot=Bot))
    batches.watch.__wrapped__("telegram", seen.append)
    assert (asyncio.run(Bot().send_media_group()), seen) == (posted, ["5"])


def test_a_hermes_whose_tags_cannot_be_read_is_noticed():
    """Hermes is not installed here."""
    assert (tags.can_be_read(), tags.files_in("MEDIA:/a.pdf")) == (False, {})


@pytest.fixture
def parts(monkeypatch):
    """The two modules of Hermes that put an answer together."""
    finalizer = SimpleNamespace(finalize_turn=lambda agent, *, turn_id, _turn_exit_reason: "result")
    gateway = SimpleNamespace(_collect_auto_append_media_tags=lambda messages: (["MEDIA:/a.mp3"], False))
    monkeypatch.setattr(answers, "import_module", {"agent.turn_finalizer": finalizer, "gateway.run": gateway}.get)
    monkeypatch.setattr(answers, "can_be_watched", answers.can_be_watched.__wrapped__)
    monkeypatch.setattr(tags, "can_be_read", lambda: True)
    return finalizer, gateway


def test_an_exit_reason_is_recorded_without_its_details(parts):
    bridge, (finalizer, _) = Bridge(), parts
    answers.watch(bridge)
    assert finalizer.finalize_turn(None, turn_id="run", _turn_exit_reason="local_processing_error(quokka)") == "result"
    assert bridge.records == [{"kind": "run_exit", "run": "run", "reason": "local_processing_error"}]


def test_speech_is_expected_before_any_adapter_sees_it(parts, monkeypatch):
    bridge, (_, gateway) = Bridge(), parts
    monkeypatch.setattr(tags, "files_in", {"MEDIA:/a.mp3": {"/a.mp3": "failed"}}.get)
    answers.watch(bridge)

    async def collect():
        handling.current.set(handling.Handling({}, is_watched=True, id="1"))
        return gateway._collect_auto_append_media_tags([])

    assert asyncio.run(collect()) == (["MEDIA:/a.mp3"], False)
    assert bridge.records == [{"kind": "files", "handling": "1", "files": {"/a.mp3": "failed"}, "is_sent": False}]


@pytest.mark.parametrize(("part", "name"), [(0, "finalize_turn"), (1, "_collect_auto_append_media_tags")])
def test_a_hermes_that_puts_answers_together_otherwise_is_left_alone(parts, monkeypatch, part, name):
    def changed(messages):
        return [], False

    monkeypatch.setattr(adapters, "_NEEDED", {})
    assert adapters._can_be_watched(Adapter(None))
    setattr(parts[part], name, changed)
    answers.watch(Bridge())
    assert getattr(parts[part], name) is changed
    assert not adapters._can_be_watched(Adapter(None))


def test_no_hook_raises_whatever_it_is_given(monkeypatch):
    registered = {}
    monkeypatch.setattr(adapters, "watch_all", lambda *_: None)
    hooks.Hooks(Bridge()).register(SimpleNamespace(register_hook=registered.__setitem__))
    assert "pre_tool_call" in registered
    assert {hook(renamed=1) for hook in registered.values()} == {None}


def test_a_command_that_hermes_turns_into_a_prompt_is_reported_as_it_was_typed():
    """A skill's command has its text replaced, and `/retry` is dispatched again as another event."""
    bridge = Bridge()
    hook = hooks.Hooks(bridge)

    async def respond(event):
        hook.pre_gateway_dispatch(event)
        event.text = "The whole text of a skill"
        hook.pre_gateway_dispatch(message("An earlier request"))
        hook.pre_llm_call("run", "session", "discord", [])

    asyncio.run(adapters._watch(bridge, Adapter(None), respond)(message("/retry")))
    run, response = bridge.records
    assert (run["request"]["text"], run["is_watched"], run["handling"]) == ("/retry", True, response["handling"])


def test_a_failed_tool_s_words_stay_in_hermes():
    """They can be a script's stderr, or the lines of a file that a patch did not match."""
    bridge = Bridge()
    hooks.Hooks(bridge).post_tool_call(result='{"error": "quokka"}', status="error", error_message="quokka")
    assert bridge.records[0]["status"] == "error" and "quokka" not in str(bridge.records)


def lost(text, minutes=0):
    return NoteItem("failed", text, age=timedelta(minutes=minutes))


def history(*items):
    return [{"role": "user", "content": "Hi", "api_content": f"Hi\n\n{write_note(items)}"}]


def test_the_note_says_each_thing_once_though_it_ages_and_is_cut_shorter():
    long, longer = "One plan. " * 140, "Another plan. " * 140
    assert without_repeats(write_note([lost(long, 90)]), history(lost(long))) == ""
    told = without_repeats(write_note([lost(long, 90), lost(longer)]), history(lost(long)))
    assert "Another plan" in told and "One plan" not in told


def test_the_same_words_lost_again_are_told_again():
    assert without_repeats(write_note([lost("Yes", 5), lost("Yes")]), history(lost("Yes"))) == write_note([lost("Yes")])
