"""A real `serve` against each platform: its stand-in in the ordinary run, and the live service with `-m live`."""

import os
import time
from datetime import UTC, datetime, timedelta

import pytest

from lifecycle.core.events import Chat
from lifecycle.work import network
from narration import platforms
from narration.core.calls import PlatformError
from narration.platforms.base import Outgoing
from tests.narration.places import EMOJI
from tests.rig.agent import key
from tests.rig.background import eventually
from tests.rig.discord import Fault
from tests.rig.product import Product
from tests.rig.relay import Relay

SECONDS = 90  # a Telegram group takes 20 calls a minute
NO_SUCH_CHANNEL = {"discord": "1" * 18, "slack": "C0000000000", "telegram": "-1000000000001", "mattermost": "a" * 26}
TARGETS = [
    *(pytest.param((name, False), id=f"{name}-stand-in") for name in EMOJI),
    *(pytest.param((name, True), id=name, marks=pytest.mark.live) for name in EMOJI),
]


@pytest.fixture(scope="module", params=TARGETS)
def chat(request, stand_ins, discord, model, tmp_path_factory):
    name, live = request.param
    prefix = name.upper()
    if live:
        token, channel, url = (os.environ.get(f"LIVE_{prefix}_{part}") for part in ("TOKEN", "CHANNEL", "API_URL"))
        if not (token and channel and (url := url or platforms.kind(name).public_api)):
            pytest.skip(f"needs LIVE_{prefix}_TOKEN and LIVE_{prefix}_CHANNEL, and on Mattermost its API_URL")
    else:
        server = stand_ins[name]
        server.reset(time.time)
        server.faults.append(Fault(NO_SUCH_CHANNEL[name], 403, times=99))
        token, channel, url = getattr(server, "token", "rig.bot.token"), server.new_channel(), server.url
    relay = Relay(url)
    env = {f"{prefix}_BOT_TOKEN": token, f"{prefix}_API_URL": relay.url}
    product = Product(tmp_path_factory.mktemp(name), discord, model, env)
    yield Live(name, channel, product, relay, own_bot(name, token, url))
    product.kill()


def own_bot(name, token, url):
    """A bot's connections stay open, so it must be one that `platforms` keeps for the life of the process."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(platforms.token_variable(name, "live"), token)
        patch.setenv(f"{name.upper()}_API_URL", url)
        return platforms.bot(name, "live")


class Live:
    """Plays the agent. The test's own `bot` posts each request and reads the chat."""

    def __init__(self, name, channel, product, relay, bot):
        self.name, self.product, self.relay, self.bot = name, product, relay, bot
        self.chat = Chat(platform=name, channel=channel)

    def ask(self, channel=None):
        self.turn, self.channel = key(), channel or self.chat.channel
        self.since, self.words = datetime.now(UTC) - timedelta(seconds=30), f"Answer{self.turn}"
        self.message = "1" if channel else eventually(self.post_request, SECONDS)
        chat = {"platform": self.name, "channel": self.channel}
        self.send("message.received", text="A test", chat=chat, message=self.message)

    def post_request(self):
        try:
            return self.call(self.bot.send(self.chat, Outgoing("A test of openclaw-web", key())))
        except PlatformError as error:
            assert error.failure == "limited", error
            time.sleep(error.retry_after)

    def send(self, type_, **fields):
        self.product.send({"type": type_, "turn": self.turn, **fields})

    def answer(self, state="responded"):
        self.send("reply", text=f"**Done:** {self.words}")
        self.send("turn.finished", outcome="ok")
        assert eventually(lambda: self.status()["state"] == state, SECONDS), self.status()

    def status(self):
        return self.product.get(f"/messages/{self.name}/{self.channel}/{self.message}")

    def copies(self):
        """The messages that hold the answer. Telegram has no history, so there it is the sends that it accepted."""
        posted = self.call(self.bot.history(self.chat, self.since))
        if self.name == "telegram":
            return self.relay.accepted(self.words)
        return [message.text for message in posted if self.words in message.text]

    @staticmethod
    def call(request):
        return network.start(platforms.bounded(request)).result()


def test_a_turn_gets_its_draft_its_answer_and_its_reactions(chat):
    working, done, _ = EMOJI[chat.name]
    chat.ask()
    chat.send("tool.started", call="1", name="read", title=f"Step{chat.turn}")
    assert eventually(lambda: chat.relay.accepted(working) and chat.relay.accepted(f"Step{chat.turn}"), SECONDS)
    chat.send("tool.finished", call="1", ok=True)
    chat.answer()
    assert eventually(lambda: chat.relay.accepted(done), SECONDS)
    assert ["1 tool call" in text for text in chat.copies()] == [True]


def test_a_refusal_is_shown_and_not_retried(chat):
    chat.ask(NO_SUCH_CHANNEL[chat.name])
    chat.answer("undelivered")
    assert [call.accepted for call in chat.relay.calls if chat.words in call.request] == [False]


def test_an_answer_is_retried_after_a_server_error(chat):
    chat.ask()
    chat.relay.faults[chat.words] = "fail"
    chat.answer()
    assert (len(chat.copies()), chat.relay.faults) == (1, {})


def test_an_answer_whose_response_is_lost_arrives_once_or_is_labelled(chat):
    chat.ask()
    chat.relay.faults[chat.words] = "drop"
    chat.answer()
    labelled = ["may be a repeat" in text for text in chat.copies()]
    assert (labelled, chat.relay.faults) == ([False, True] if chat.name == "telegram" else [False], {})
