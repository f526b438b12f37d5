"""The real Claude Code in a throwaway folder, and a scripted Anthropic Messages API on loopback for it to talk to.

The model follows the newest `[case:SCRIPT]` in a user message: the calls in `SCRIPTS`, then an answer.
"""

import asyncio
import json
import os
import re

from aiohttp import web

from . import background
from .agent import key

MARKER = re.compile(r"\[case:(\w+)\]")
READ = "Read", {"file_path": "notes.txt"}
AUDIT = {"description": "Audit the notes", "prompt": "Audit them [case:child]", "subagent_type": "general-purpose"}
SCRIPTS = {
    "tools": [READ, ("Bash", {"command": "ls ./no-such-directory", "description": "List the archive"})],
    "approval": [("Bash", {"command": "touch report.txt", "description": "Create the report"})],
    "spawn": [("Agent", {**AUDIT, "run_in_background": False})],
    "background": [("Agent", {**AUDIT, "run_in_background": True})],
    "child": [READ],
    "slow": [("Bash", {"command": "tail -f notes.txt", "description": "Follow the notes"})],
}


class Anthropic:
    def __init__(self):
        self.url = f"http://127.0.0.1:{background.serve(self.handle)}"

    async def handle(self, request):
        if request.path != "/v1/messages":
            return web.json_response({"input_tokens": 1})
        body = await request.json()
        script, step = "plain", 0
        for message in body["messages"]:
            content = message["content"]
            for block in [{"text": content}] if isinstance(content, str) else content:
                step += block.get("type") == "tool_use"
                if message["role"] == "user" and (found := MARKER.findall(block.get("text", ""))):
                    script, step = found[-1], 0
        if script == "error":
            error = {"type": "invalid_request_error", "message": "The model refused the request"}
            return web.json_response({"type": "error", "error": error}, status=400)
        await asyncio.sleep({"hang": 600, "child": 1}.get(script, 0) if body.get("tools") else 0)
        calls = SCRIPTS.get(script, [])[step:] if body.get("tools") else []
        return self.stream(body["model"], calls[0] if calls else None)

    @staticmethod
    def stream(model, call):
        if call:
            block = {"type": "tool_use", "id": f"toolu_{key()}", "name": call[0], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "All is in order."}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{key()}", "type": "message", "role": "assistant", "model": model, "content": []}
        events = [
            {"type": "message_start", "message": {**message, "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
            {"type": "message_stop"},
        ]
        text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return web.Response(text=text, content_type="text/event-stream")


def sandbox(folder, model):
    """The working folder and the whole environment for a run that touches nothing of the developer's."""
    (work := folder / "work").mkdir(parents=True, exist_ok=True)
    (work / "notes.txt").write_text("All is well.\n")
    return work, {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "TERM": "xterm-256color",
        "CLAUDE_CONFIG_DIR": str(folder / "claude"),
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_AUTH_TOKEN": "unused",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        "DISABLE_TELEMETRY": "1",
        "DISABLE_ERROR_REPORTING": "1",
        "DISABLE_AUTOUPDATER": "1",
    }
