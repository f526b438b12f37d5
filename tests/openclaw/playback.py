"""Plays the bridge's records into the product, with the Discord stand-in showing what OpenClaw would have done."""

import itertools

from lifecycle.models import Delivery, Turn
from lifecycle.sources.openclaw import replay
from tests.openclaw.real import RECORDINGS
from tests.rig.discord import BOT, DIRECT, USER


def recorded(name):
    path = RECORDINGS / f"{name}.jsonl"
    return replay.read(path if path.exists() else replay.RECORDINGS / path.name)


class Playback:
    def __init__(self, world, client=None):
        self.world, self.discord, self.client = world, world.discord, client or world.ingest
        self.answers, self.asked, self.seq = [], [], itertools.count(1)

    def play(self, records, *, pause=10):
        """Keep their pace on the product's clock, and then let `pause` seconds pass."""
        records = recorded(records) if isinstance(records, str) else records
        began = self.world.clock.time()
        for record in records:
            at = began + (record.get("at", 0) - records[0].get("at", 0)) / 1000
            self.world.wait(max(0, at - self.world.clock.time()))
            self.post(self.enact({**record, "at": round(at * 1000)}))
        self.world.wait(pause)
        return self

    def post(self, record):
        record = {"boot": "boot", "seq": next(self.seq), **record}
        response = self.client.post("/openclaw/records", json={"boot": record["boot"], "records": [record]})
        assert response.status_code == 200, response.text
        self.answers += response.json()["answers"].values()
        self.world.settle()

    def enact(self, record):
        if record.get("platform") != "discord":
            return record
        kind, _, channel = record["to"].partition(":")
        channel = DIRECT if kind == "user" else channel
        if record["hook"] == "received":
            message = self.discord.messages.pop(self.discord.store(channel, USER, record["text"])["id"])
            self.discord.messages[record["message"]] = {**message, "id": record["message"]}
            self.asked.append(record["message"])
            self.channel = channel
        elif record.get("success"):
            return {**record, "message": self.discord.store(channel, BOT, record["text"])["id"]}
        return record

    def told(self, what):
        """Each `note`, `append` or `cancel` that the plugin was given."""
        return [answer[what] for answer in self.answers if answer.get(what)]

    def reactions(self):
        return ["".join(self.discord.reactions.get(message, [])) for message in self.asked]

    def shown(self):
        return self.discord.shown(self.channel)

    @staticmethod
    def turns(*fields):
        return [*Turn.objects.order_by("pk").values_list(*fields or ["state"], flat=len(fields) < 2)]

    @staticmethod
    def deliveries():
        return [(delivery.kind, delivery.state) for delivery in Delivery.objects.order_by("pk")]
