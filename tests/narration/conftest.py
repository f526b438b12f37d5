import pytest

from tests.narration.places import EMOJI, Place
from tests.rig import mattermost, slack, telegram
from tests.rig.agent import key


@pytest.fixture(scope="session")
def stand_ins(discord):
    others = slack.Slack(), telegram.Telegram(), mattermost.Mattermost()
    return {"discord": discord, **{server.name: server for server in others}}


@pytest.fixture(params=EMOJI)
def place(request, world, stand_ins, monkeypatch):
    name, server = request.param, stand_ins[request.param]
    server.reset(world.clock.time)
    if name != "discord":
        monkeypatch.setenv(f"{name.upper()}_BOT_TOKEN", server.token + key())  # a bot that remembers nothing
        monkeypatch.setenv(f"{name.upper()}_API_URL", server.url)
    return Place(world, name, server)
