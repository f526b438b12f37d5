"""Installs the real OpenClaw from npm and runs it against the stand-ins, on loopback only.

python -m tests.rig.openclaw      # install ahead of time: about 3 minutes and 1.5 GB
"""

import fcntl
import functools
import itertools
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from .background import eventually, free_port
from .discord import GUILD, USER
from .model import Model, text_of
from .process import Process

VERSION = "2026.9.6"
ROOT = Path(tempfile.gettempdir()) / "openclaw-web-rig" / f"openclaw-{VERSION}"
LIVE, TEMPLATE = ROOT / "live", ROOT / "template"  # OpenClaw records absolute paths, so every run uses LIVE
CONFIG = LIVE / "state/openclaw.json"
TAP = Path(__file__).parents[1] / "openclaw/tap"
ENV = {
    "PATH": f"{ROOT}/node_modules/.bin:{ROOT}/node/bin:/usr/bin:/bin",
    "HOME": str(LIVE / "home"),
    "TMPDIR": str(LIVE / "tmp"),
    "OPENCLAW_STATE_DIR": str(LIVE / "state"),
    "OPENCLAW_NO_AUTO_UPDATE": "1",
    "OPENCLAW_DISABLE_BONJOUR": "1",
    "OPENCLAW_OFFLINE": "1",
    "DO_NOT_TRACK": "1",
    "NO_COLOR": "1",
}
QUIET = {
    "update": {"checkOnStart": False},
    "telemetry": {"enabled": False},
    "discovery": {"mdns": {"mode": "off"}},
    "logging": {"file": str(LIVE / "openclaw.log")},
    "models": {"catalogRefresh": {"enabled": False}},
}


@functools.cache
def hold_lock():
    """Keep other test runs away from LIVE until this one exits. A second one waits here."""
    ROOT.parent.mkdir(exist_ok=True)
    lock = (ROOT.parent / "lock").open("w")
    fcntl.flock(lock, fcntl.LOCK_EX)
    return lock


def install():
    hold_lock()
    if TEMPLATE.exists():
        return
    assert shutil.which("micromamba"), "The real gateway needs Node.js 24, which is installed with micromamba."
    shutil.rmtree(ROOT, ignore_errors=True)
    for name in ("home", "state", "tmp", "workspace"):
        (LIVE / name).mkdir(parents=True)
    for i in range(20):
        (LIVE / f"workspace/notes{i}.txt").write_text(f"Note {i}: all fine.\n")
    CONFIG.write_text(json.dumps(QUIET))

    def run(*command, **env):
        subprocess.run(command, env={**os.environ, **env}, check=True, cwd=ROOT, stdin=subprocess.DEVNULL)

    run("micromamba", "create", "-yq", "-p", ROOT / "node", "-c", "conda-forge", "nodejs=24")
    run("npm", "install", "--ignore-scripts", "--prefix", ROOT, f"openclaw@{VERSION}", PATH=ENV["PATH"])
    run("openclaw", "plugins", "install", f"npm:@openclaw/discord@{VERSION}", **ENV)
    run("cp", "-a", LIVE, ROOT / "template.new")
    (ROOT / "template.new").rename(TEMPLATE)


def template_with(plugin):
    """A second template that also has one of OpenClaw's own plugins. It is installed when first wanted."""
    template = ROOT / f"template-{plugin}"
    if not template.exists():
        restore(TEMPLATE)
        command = ["openclaw", "plugins", "install", f"npm:@openclaw/{plugin}@{VERSION}"]
        subprocess.run(command, env={**os.environ, **ENV}, check=True, cwd=ROOT, stdin=subprocess.DEVNULL)
        LIVE.rename(template)
    return template


def restore(template):
    shutil.rmtree(LIVE, ignore_errors=True)
    subprocess.run(["cp", "-aT", template, LIVE], check=True)


class ScriptedModel(Model):
    """Also follows `scripts`: for a phrase in a user's message, tool calls and then the answer.

    A step is a tool's name and arguments, and optionally a thought to have first, or a list of steps to take at once.
    Of several phrases, the one that was added last is followed.
    """

    def __init__(self, delay=0.2):
        super().__init__(delay)
        self.scripts = {}

    def has_said(self, text):
        return any(text in str(request.get("reply")) for request in list(self.log))

    async def act(self, body):
        asked = [text_of(message) for message in body["messages"] if message["role"] == "user"]
        calls = [message["tool_calls"][0] for message in body["messages"] if message.get("tool_calls")]
        phrases = [phrase for phrase in self.scripts if any(phrase in text for text in asked)]
        if not phrases:
            return await super().act(body)
        *steps, answer = self.scripts[phrases[-1]]
        prefix = f"script{list(self.scripts).index(phrases[-1])}step"
        done = sum(call["id"].startswith(prefix) for call in calls)
        if done >= len(steps):
            return answer
        if isinstance(steps[done], list):
            return [self.call(body, f"{prefix}{done}x{n}", n, *step) for n, step in enumerate(steps[done])]
        return self.call(body, f"{prefix}{done}", 0, *steps[done])

    @staticmethod
    def call(body, id_, index, name, args, *thought):
        if name not in {tool["function"]["name"] for tool in body.get("tools", [])}:
            name, args = "tool_call", {"id": name, "args": args}
        function = {"name": name, "arguments": json.dumps(args)}
        return {"index": index, "id": id_, "type": "function", "function": function, "thought": thought}

    @staticmethod
    def respond(body, content):
        thought = content.get("tool_calls", [{}])[0].pop("thought", None)
        return Model.respond(body, {**content, "reasoning_content": thought[0]} if thought else content)


class Gateway:
    """A fresh OpenClaw set up as a Discord user would have it, with its own progress draft on. One at a time."""

    def __init__(self, discord, model, folder, plugin=None):
        install()
        self.discord, self.model, self.process, self.tags = discord, model, None, itertools.count(1)
        self.log, self.tapped = folder / "gateway.log", folder / "records.jsonl"
        self.env = {**ENV, "DISCORD_API_URL": discord.url}
        restore(template_with(plugin) if plugin else TEMPLATE)
        shutil.copytree(TAP, LIVE / "tap")
        models = [
            {"id": name, "name": name, "input": ["text"], "reasoning": True, "contextWindow": 200000, "maxTokens": 4096}
            for name in ("primary", "utility")
        ]
        provider = {"baseUrl": model.url, "apiKey": "unused", "api": "openai-completions", "models": models}
        self.config = {
            **json.loads(CONFIG.read_text()),
            "gateway": {
                "mode": "local",
                "bind": "loopback",
                "port": free_port(),
                "auth": {"mode": "token", "token": "rig"},
                "controlUi": {"enabled": False},
            },
            "models": {**QUIET["models"], "providers": {"rig": provider}},
            "memory": {"search": {"enabled": False}},
            "agents": {
                "defaults": {
                    "model": {"primary": "rig/primary"},
                    "utilityModel": "rig/utility",
                    "thinkingDefault": "low",
                    "skipBootstrap": True,
                    "workspace": str(LIVE / "workspace"),
                    "heartbeat": {"every": "0m"},
                }
            },
            "plugins": {
                "allow": ["discord", "tap"],
                "load": {"paths": [str(LIVE / "tap")]},
                "entries": {
                    "discord": {"enabled": True},
                    "tap": {
                        "enabled": True,
                        "hooks": {"allowConversationAccess": True},
                        "config": {"file": str(self.tapped)},
                    },
                },
            },
            "messages": {"statusReactions": {"enabled": True}, "groupChat": {"visibleReplies": "automatic"}},
            "channels": {
                "discord": {
                    "enabled": True,
                    "token": "rig.bot.token",
                    "joinIntro": False,
                    "voice": {"enabled": False},
                    "groupPolicy": "allowlist",
                    "allowFrom": [USER["id"]],
                    "guilds": {GUILD: {"requireMention": True, "channels": {"*": {"enabled": True}}}},
                    "streaming": {"mode": "progress", "progress": {"toolProgress": True}},
                }
            },
        }
        self.channels = self.config["channels"]["discord"]["guilds"][GUILD]["channels"]
        self.save()

    def call(self, method, **params):
        return json.loads(self.command("gateway", "call", method, "--json", "--params", json.dumps(params)))

    def save(self):
        CONFIG.write_text(json.dumps(self.config, indent=1))

    def start(self, bots=1):
        before = set(self.discord.sockets)
        self.process = Process(["openclaw", "gateway", "run"], self.log, env=self.env, cwd=LIVE)

        def connected():
            return len(self.discord.sockets - before) >= bots

        eventually(lambda: connected() or not self.process.alive(), 480)
        assert connected(), f"OpenClaw never reached Discord: {self.log.read_text()[-1500:]}"

    def warm_up(self):
        """Its first turn takes many seconds, and a message in its first moments can be missed."""
        for _ in range(3):
            _, answer = self.ask("plain", self.discord.new_channel())
            if eventually(lambda answer=answer: self.model.has_said(answer), 60):
                return
        raise AssertionError(f"OpenClaw never answered: {self.log.read_text()[-1500:]}")

    def kill(self):
        if self.process:
            self.process.kill()

    def command(self, *words):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 180}
        done = subprocess.run(["openclaw", *words], env=self.env, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def ask(self, script, channel):
        """Ask as a Discord user. Return the message id, and the text that the answer will start with."""
        tag = next(self.tags)
        return self.discord.say(channel, f"Please check the notes. [case:{script}:{tag}]"), f"FINAL-{tag}:"

    def records(self):
        """All that the bridge has sent."""
        return _lines(self.tapped)

    def waits(self):
        """Each hook that waited on the product, and for how many milliseconds."""
        return _lines(self.tapped.with_suffix(".jsonl.waits"))


def _lines(path):
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


if __name__ == "__main__":
    install()
