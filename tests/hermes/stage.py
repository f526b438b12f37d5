"""The real Hermes gateway, the product and their stand-ins. With RECORD_HERMES=1, it also writes the recordings."""

import json
import os
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.openclaw.real import FullDiscord
from tests.rig import hermes
from tests.rig.background import eventually
from tests.rig.model import text_of
from tests.rig.openclaw import ScriptedModel
from tests.rig.product import Product
from tests.rig.telegram import Telegram

RECORDINGS = Path(__file__).parent / "recordings"
READ = ("read_file", {"path": "notes.txt"})
ENDED = ("responded", "undelivered")


def shell(command, *thought):
    return ("terminal", {"command": command}, *thought)


class DiscordWithFiles(FullDiscord):
    async def write(self, request, body, *rest):
        if request.content_type == "multipart/form-data":
            body = {"content": "(a file)"}
        return await super().write(request, body, *rest)


class TelegramWithFiles(Telegram):
    def read(self, method, channel):
        if method not in ("sendDocument", "sendPhoto", "sendMediaGroup"):
            return super().read(method, channel)
        message = self.message(self.store(channel, "", "(a file)"))
        return [message] if method == "sendMediaGroup" else message


class Cut(str):
    """A text that ends at the model's limit on output."""


class UnevenModel(ScriptedModel):
    """A script's answer can be a list of replies, which are given in turn. The last one is repeated."""

    async def act(self, body):
        replies = await super().act(body)
        if not isinstance(replies, list):
            return replies
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        if isinstance(reply, tuple):  # a text, and a tool to call with it
            return self.call(body, "spoken", 0, *reply[1:]) | {"text": reply[0]}
        return reply

    @staticmethod
    def respond(body, content):
        if text := content.get("tool_calls", [{}])[0].pop("text", None):
            content["content"] = text
        response = ScriptedModel.respond(body, content)
        if isinstance(content.get("content"), Cut):
            response.text = response.text.replace('"finish_reason": "stop"', '"finish_reason": "length"')
        return response


class Stage:
    def __init__(self, folder):
        self.discord, self.telegram, self.model = DiscordWithFiles(), TelegramWithFiles(), UnevenModel()
        self.gateway = hermes.Gateway(folder, self.discord, self.telegram, self.model)
        env = {"DISCORD_BOT_TOKEN": "", "TELEGRAM_API_URL": self.telegram.url, "HERMES_HOME": str(self.gateway.home)}
        self.product = Product(folder, self.discord, self.model, env)

    def ask(self, text, *script, chat=None, channel=None):
        """Return the channel and the message's id. The model answers with the script's steps."""
        chat = chat or self.discord
        channel = channel or chat.new_channel()
        self.model.scripts[text] = script
        return channel, chat.say(channel, text)

    def reacts(self, message, *emoji, chat=None, timeout=120):
        reactions = (chat or self.discord).reactions
        eventually(lambda: reactions.get(message) == [*emoji], timeout)
        assert reactions.get(message) == [*emoji]

    def turns(self, channel):
        return self.product.get("/turns", channel=channel)["results"][::-1]

    def missing(self, channel):
        """The state and text of each reply of the first turn that did not arrive, once that turn has ended."""
        assert eventually(lambda: [t for t in self.turns(channel)[:1] if t["state"] in ENDED], 60), self.turns(channel)
        deliveries = self.product.get(f"/turns/{self.turns(channel)[0]['id']}")["deliveries"]
        return [(each["state"], each["text"]) for each in deliveries if each["state"] != "delivered"]

    def prompt_for(self, text):
        """The user messages of the model's first request that has this text."""
        request = eventually(lambda: self.model.requests(text, "primary"), 60)[0]
        return [text_of(message) for message in request["body"]["messages"] if message["role"] == "user"]

    def restart(self, **env):
        self.gateway.kill()
        self.gateway.start(**env)

    def queue_behind(self, text, *script, chat):
        """Ask, and queue a second message before the model takes these steps. Return the channel."""
        signal = self.gateway.workspace / "queued"
        signal.unlink(missing_ok=True)
        channel, _ = self.ask(text, shell("until [ -e ~/queued ]; do sleep 0.1; done"), *script, chat=chat)
        assert eventually(lambda: [turn for turn in self.turns(channel) if turn["tool_calls"]], 60)
        chat.say(channel, "/queue And then rest")
        assert eventually(lambda: "Queued" in str(chat.shown(channel)), 30), chat.shown(channel)
        signal.touch()
        return channel

    def streaming(self):
        return self._editing(lambda config: config.replace("streaming: false", "streaming: true"))

    def configured(self, **sections):
        return self._editing(lambda config: yaml.safe_dump(yaml.safe_load(config) | sections))

    @contextmanager
    def _editing(self, edit):
        config = self.gateway.home / "config.yaml"
        connected = config.read_text()
        config.write_text(edit(connected))
        try:
            yield
        finally:
            config.write_text(connected)

    @contextmanager
    def recording(self, name):
        before = len(self.gateway.records())
        yield
        if os.environ.get("RECORD_HERMES"):
            lines = [json.dumps(record, ensure_ascii=False) + "\n" for record in self.gateway.records()[before:]]
            text = "".join(lines).replace(str(self.gateway.home), "~/.hermes").replace(str(self.gateway.workspace), "~")
            (RECORDINGS / f"{name}.jsonl").write_text(text)
