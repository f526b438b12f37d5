"""Plays an agent against the product, through its public API."""

import uuid


def key():
    return uuid.uuid4().hex[:12]


class Api:
    """What `World` and `Product` share. Each supplies `admin`, `ingest`, `discord`, `model` and `settle`."""

    def send(self, *events, via=None):
        response = (via or self.ingest).post("/events", json={"events": [{"id": key(), **event} for event in events]})
        assert response.status_code == 202, response.text
        self.settle()
        return response.json()

    def get(self, path, via=None, **params):
        response = (via or self.admin).get(path, params=params)
        assert response.status_code == 200, response.text
        return response.json()

    def configure(self, path, **settings):
        response = self.admin.patch(path, json=settings)
        assert response.status_code == 200, response.text

    def channel(self, **settings):
        channel = self.discord.new_channel()
        if settings:
            self.configure(f"/settings/discord/{channel}", **settings)
        return channel

    def ask(self, text="Check the notes", channel=None, agent="main", via=None, fields=(), **settings):
        """Ask in a Discord channel, by default a new one with these settings. `fields` go into the event."""
        return Turn(self, f"{text} ({key()})", channel or self.channel(**settings), agent, via, dict(fields))


class Turn:
    """One request in one Discord channel. `text` is unique, so model requests can be traced to it."""

    def __init__(self, api, text, channel, agent, via, fields):
        self.api, self.discord, self.via = api, api.discord, via
        self.text, self.channel, self.agent, self.key = text, channel, agent, key()
        self.chat = fields.pop("chat", {"platform": "discord", "channel": channel})
        self.message = self.discord.say(channel, text)
        self.send("message.received", text=text, chat=self.chat, message=self.message, agent=agent, **fields)
        self.send("turn.started")

    def send(self, type_, **fields):
        return self.api.send({"type": type_, "turn": self.key, **fields}, via=self.via)

    def tool(self, name="read", ok=True, error=None, **fields):
        call = key()
        self.send("tool.started", call=call, name=name, **fields)
        self.send("tool.finished", call=call, ok=ok, error=error)

    def answer(self, text="All is in order.", **fields):
        self.send("reply", text=text, **fields)
        self.send("turn.finished", outcome="ok")

    def shown(self):
        return self.discord.shown(self.channel)

    def calls(self, *kinds):
        return self.discord.calls(self.channel, *kinds)

    def reactions(self):
        return self.discord.reactions.get(self.message, [])

    def narrations(self):
        return self.api.model.requests(self.text)

    def status(self):
        return self.api.get(f"/messages/discord/{self.chat['channel']}/{self.message}")

    def read(self, what, **query):
        chat = {name: self.chat[name] for name in ("platform", "channel", "thread") if name in self.chat}
        return self.api.get(f"/{what}", via=self.via or self.api.ingest, agent=self.agent, **chat, **query)
