"""An OpenClaw state folder to run `connect` and `disconnect` on."""

import io
import json

from django.core.management import call_command

from lifecycle.sources.openclaw.install.config import Config

URL = "http://127.0.0.1:8123"
BY_HAND = """\
// My gateway
{ // edited by hand
  meta: { lastTouchedVersion: '2026.9.6' },
  plugins: {
    /* only these */ allow: ["discord",],
  },
  models: { providers: { local: { baseUrl: "http://127.0.0.1:9/v1/", apiKey: "model-key" } } },
  agents: { defaults: { model: "local/big", utilityModel: "local/team/small" } },
  channels: {
    discord: {
      token: "discord-token", // from the portal: {see "wiki"}
      streaming: { mode: 'progress', progress: { narration: false, label: "Thinking…" } },
    },
    whatsapp: { enabled: true }
  },
}
"""


class Installation:
    def __init__(self, folder):
        self.folder, self.path = folder, folder / "openclaw.json"

    def write(self, config, name="openclaw.json"):
        (self.folder / name).write_bytes((config if isinstance(config, str) else json.dumps(config, indent=2)).encode())

    def get(self, dotted):
        return Config(self.path).get(*dotted.split("."))

    def files(self):
        return {file: file.read_bytes() for file in self.folder.rglob("*") if file.is_file()}

    def connect(self, url=URL):
        return run("connect", "openclaw", "--url", url, "--yes")

    def disconnect(self):
        return run("disconnect", "openclaw", "--yes")


def run(*words):
    call_command(*words, stdout=(out := io.StringIO()))
    return out.getvalue()
