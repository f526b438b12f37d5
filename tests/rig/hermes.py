"""Installs the real Hermes in an environment of its own, and runs its gateway against the stand-ins, on loopback only.

python -m tests.rig.hermes      # install ahead of time: about 2 minutes and 200 MB
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from . import telegram as telegram_rig
from .background import eventually
from .discord import USER
from .process import Process

VERSION = "0.19.0"
ROOT = Path(tempfile.gettempdir()) / "openclaw-web-rig" / f"hermes-{VERSION}"
LAUNCHER = Path(__file__).parents[1] / "hermes/launcher.py"
OFFLINE = {
    "model_catalog": {"enabled": False},
    "security": {"tirith_enabled": False, "allow_lazy_installs": False},
    "auxiliary": {"title_generation": {"enabled": False}},
    "computer_use": {"cua_telemetry": False},
    "curator": {"enabled": False},
}


def install():
    if not (ROOT / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", ROOT], check=True)
        subprocess.run([ROOT / "bin/pip", "install", "--quiet", f"hermes-agent[messaging]=={VERSION}"], check=True)
        (ROOT / "installed").touch()


class Gateway:
    def __init__(self, folder, discord, telegram, model):
        install()
        self.discord, self.telegram, self.process = discord, telegram, None
        self.home, self.workspace, self.log = folder / "hermes", folder / "workspace", folder / "hermes.log"
        self.env = {
            "PATH": f"{ROOT}/bin:/usr/bin:/bin",
            "HOME": str(self.workspace),
            "HERMES_HOME": str(self.home),
            "RIG_DISCORD_URL": discord.url,
            "DO_NOT_TRACK": "1",
        }
        (self.home / "cache").mkdir(parents=True)
        self.workspace.mkdir()
        (self.workspace / "notes.txt").write_text("All fine.\n")
        for cache in ("models_dev_cache.json", "cache/openrouter_model_metadata.json"):
            (self.home / cache).write_text('{"none": {}}')
        served = {"provider": "custom", "default": "primary", "base_url": model.url, "api_key": "unused"}
        config = {
            "model": {**served, "context_length": 200_000},
            "platforms": {"telegram": {"extra": {"base_url": f"{telegram.url}/bot"}}},
            "approvals": {"mode": "manual"},
            # The stand-in acknowledges a heartbeat so soon that discord.py can count it as a whole interval late.
            "discord": {"auto_thread": False, "websocket_max_latency_seconds": 600},
            "tts": {"provider": "copy", "providers": {"copy": {"command": "cp {input_path} {output_path}"}}},
            **OFFLINE,
        }
        (self.home / "config.yaml").write_text(yaml.safe_dump(config))
        variables = {
            "DISCORD_BOT_TOKEN": "hermes.bot.token",
            "DISCORD_ALLOWED_USERS": USER["id"],
            "DISCORD_HOME_CHANNEL": discord.new_channel(),
            "DISCORD_COMMAND_SYNC_POLICY": "off",
            "TELEGRAM_BOT_TOKEN": telegram.token,
            "TELEGRAM_ALLOWED_USERS": telegram_rig.DIRECT,
            "TELEGRAM_HOME_CHANNEL": telegram_rig.DIRECT,
            "HERMES_TELEGRAM_DISABLE_FALLBACK_IPS": "1",
        }
        (self.home / ".env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))

    def start(self, **env):
        before = self.logged().count("cron scheduler started")
        command = [ROOT / "bin/python", "-P", LAUNCHER]
        self.process = Process(command, self.log, env=self.env | env, cwd=self.workspace)

        def is_ready():
            return self.logged().count("cron scheduler started") > before

        eventually(lambda: is_ready() or not self.process.alive(), 180)
        assert is_ready(), self.log.read_text()[-3000:]

    def kill(self):
        if self.process:
            self.process.kill()

    def command(self, *args):
        done = subprocess.run([ROOT / "bin/hermes", *args], env=self.env, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def logged(self):
        return self._read("logs/agent.log")

    def refused_hosts(self):
        return set(self._read("refused-hosts.txt").split())

    def records(self):
        return [json.loads(line) for line in self._read("records.jsonl").splitlines()]

    def _read(self, name):
        return (self.home / name).read_text() if (self.home / name).exists() else ""


if __name__ == "__main__":
    install()
