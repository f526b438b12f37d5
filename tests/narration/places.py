"""A turn on any of the four platforms, against its stand-in. The `place` fixture gives a test each in turn."""

from dataclasses import dataclass

import pytest

from lifecycle.models import Delivery
from tests.rig.agent import key
from tests.rig.discord import Fault

NAMES = "hourglass_flowing_sand", "white_check_mark", "warning"
EMOJI = {"discord": ("⏳", "✅", "⚠️"), "slack": NAMES, "telegram": ("👀", "👍", "😱"), "mattermost": NAMES}


def on(*names):
    return pytest.mark.parametrize("place", names, indirect=True)


@dataclass
class Place:
    world: object
    name: str
    server: object

    def __post_init__(self):
        self.working, self.done, self.trouble = EMOJI[self.name]

    def ask(self, channel=None, thread="", named=None, **settings):
        """`named` is what the agent calls the channel, if not by its id."""
        channel = channel or self.server.new_channel()
        if settings:
            self.world.configure(f"/settings/{self.name}/{channel}", **settings)
        return Turn(self, channel, thread, named)

    def fail(self, channel, mode, **options):
        self.server.faults.append(Fault(channel, mode, **options))


class Turn:
    def __init__(self, place, channel, thread, named):
        self.world, self.server, self.key = place.world, place.server, key()
        self.chat = {"platform": place.name, "channel": named or channel, "thread": thread}
        if place.name == "discord":
            self.channel = thread or channel
            self.message = self.server.say(self.channel, "Check the notes")
        else:
            self.channel, self.message = channel, self.server.say(channel, "Check the notes", thread)
        self.send("message.received", text="Check the notes", chat=self.chat, message=self.message)

    def send(self, type_, **fields):
        self.world.send({"type": type_, "turn": self.key, **fields})

    def work(self, title="Read the notes", seconds=3):
        call = key()
        self.send("tool.started", call=call, name="read", title=title)
        self.send("tool.finished", call=call, ok=True)
        self.world.wait(seconds)

    def answer(self, text="All is in order.", seconds=4):
        self.send("reply", text=text)
        self.send("turn.finished", outcome="ok")
        self.world.wait(seconds)

    def shown(self):
        return self.server.shown(self.channel)

    def calls(self, *kinds):
        return self.server.calls(self.channel, *kinds)

    def reactions(self):
        return self.server.reactions.get(self.message, [])

    def state(self):
        return self.world.row(self).state

    def delivery(self):
        return Delivery.objects.get(turn__key=self.key, kind="final")
