"""`connect claude-code` with the real Claude Code, of whichever version CLAUDE_CODE_BINARY names."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.rig import claude
from tests.rig.background import eventually

pytestmark = pytest.mark.skipif(
    not os.environ.get("CLAUDE_CODE_BINARY"), reason="set CLAUDE_CODE_BINARY to run the real CLI"
)


class Sandbox(claude.Anthropic):
    """A user's folders, with `claude` on their PATH, and the model that it talks to."""

    def __init__(self, folder):
        super().__init__()
        self.work, self.env = claude.sandbox(folder, self)
        (folder / "bin").mkdir()
        (folder / "bin/claude").symlink_to(Path(os.environ["CLAUDE_CODE_BINARY"]).resolve())
        self.env["PATH"] = f"{folder / 'bin'}{os.pathsep}{self.env['PATH']}"
        self.settings = Path(self.env["CLAUDE_CONFIG_DIR"]) / "settings.json"
        self.settings.parent.mkdir()
        self.sent_to_model = ""

    async def handle(self, request):
        self.sent_to_model += await request.text()
        return await super().handle(request)

    def connect(self, product):
        product.command("connect", "claude-code", "--url", product.url, "--yes", env=self.env)

    def prompt(self, text):
        command = ["claude", "-p", text, "--permission-mode", "default"]
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 120}
        return subprocess.run(command, cwd=self.work, env=self.env, **options)


def newest(product):
    turns = product.get("/turns", agent="claude-code")["results"]
    return turns and (turns[0]["request"], turns[0]["state"], turns[0]["tool_calls"])


@pytest.mark.parametrize(
    ("case", "state", "calls"), [("tools", "responded", 2), ("background", "responded", 2), ("error", "error", 0)]
)
def test_the_real_cli_shows_on_the_dashboard(product, tmp_path, case, state, calls):
    sandbox = Sandbox(tmp_path)
    sandbox.connect(product)
    sandbox.prompt(text := f"Check the notes [case:{case}]")
    assert eventually(lambda: newest(product) == (text, state, calls)), newest(product)
    if case == "tools":  # the model is called for each tool and for the answer, and writes one token each time
        assert eventually(lambda: product.get("/turns")["results"][0]["usage"]["output_tokens"] == 3)


@pytest.mark.parametrize("deny", [["Read(./notes.txt)"], []])
def test_a_deny_rule_holds_after_connect(product, tmp_path, deny):
    sandbox = Sandbox(tmp_path)
    sandbox.settings.write_text(json.dumps({"permissions": {"deny": deny}}))
    sandbox.connect(product)
    done = sandbox.prompt(text := f"Read the notes, with {len(deny)} rules [case:child]")
    assert (done.returncode, done.stderr) == (0, "")
    assert ("All is well" in sandbox.sent_to_model) == (not deny)
    assert eventually(lambda: newest(product)[:2] == (text, "responded")), newest(product)
