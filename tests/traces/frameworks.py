"""Runs the examples of docs/opentelemetry.md on the real frameworks, in an environment of their own."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.rig.model import Model, text_of

ROOT = Path(__file__).parents[2]
RECORDINGS = Path(__file__).parent / "recordings"
VENV = Path(tempfile.gettempdir()) / "openclaw-web-rig" / "frameworks"
PACKAGES = (
    "pydantic-ai-slim[openai]==2.85.0",
    "langchain==1.7.1",
    "langchain-openai==1.8.11",
    "langgraph==1.3.6",
    "openai-agents==0.30.0",
    "opentelemetry-sdk==1.46.2",
    "opentelemetry-exporter-otlp-proto-http==1.46.2",
    "opentelemetry-instrumentation-genai-langchain==1.3b0",
    "opentelemetry-instrumentation-genai-openai-agents==1.3b0",
    "openinference-instrumentation-langchain==0.1.90",
    "openinference-instrumentation-openai-agents==2.6.0",
)
EXPORT, LIVE, PYDANTIC_AI, LANGGRAPH, OPENAI_AGENTS = re.findall(
    r"```python\n(.*?)```", (ROOT / "docs/opentelemetry.md").read_text(), re.DOTALL
)
QUESTION, REFUSED = "Where is my order, quokka?", "Refuse this, quokka."


class Setup(NamedTuple):
    code: str
    failed_calls: int = 1
    input_tokens: int = 500


SETUPS = {
    "pydantic-ai": Setup(PYDANTIC_AI),
    "langgraph": Setup(LANGGRAPH, failed_calls=0),
    "langgraph-openinference": Setup(
        LANGGRAPH.replace("opentelemetry.instrumentation.genai.", "openinference.instrumentation.")
    ),
    "openai-agents": Setup(OPENAI_AGENTS),
    "openai-agents-gen-ai": Setup(
        OPENAI_AGENTS.replace("openinference.instrumentation.", "opentelemetry.instrumentation.genai.").replace(
            ".instrument()", ".instrument(disable_openai_trace_export=True)"
        ),
        input_tokens=0,
    ),
}


class SupportModel(Model):
    """Finds one order, fails to find another, asks the expert, and answers: five calls in all."""

    async def act(self, body):
        if text_of(body["messages"][-1]) == REFUSED:
            return 400
        step = sum(len(message.get("tool_calls") or []) for message in body["messages"])
        if step == 3 or not body.get("tools"):
            return "It is on its way, quokka."
        name, value = [("find_order", "A-1"), ("find_order", "B-2"), ("ask_expert", "Is it late?")][step]
        (tool,) = [tool["function"] for tool in body["tools"] if tool["function"]["name"] == name]
        arguments = json.dumps(dict.fromkeys(tool["parameters"]["properties"], value))
        return {"index": 0, "id": f"call{step}", "type": "function", "function": {"name": name, "arguments": arguments}}


def install():
    marker = VENV / "installed"
    if not marker.exists() or marker.read_text() != repr(PACKAGES):
        subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
        subprocess.run([VENV / "bin/python", "-m", "pip", "install", "--quiet", *PACKAGES], check=True)
        marker.write_text(repr(PACKAGES))


def run(program, function, folder, **variables):
    """Call the program's `function` with a question that works, and with one that the model refuses."""
    (folder / "openclaw_web_client").symlink_to(ROOT / "openclaw_web/client")
    calls = f"{function}({QUESTION!r})\nimport contextlib\nwith contextlib.suppress(Exception): {function}({REFUSED!r})"
    (folder / "agent.py").write_text(f"{program}\n{calls}\n")
    # Nothing is inherited, so no key or variable can turn a framework's own telemetry on.
    model = {"MODEL": "primary", "OPENAI_BASE_URL": SupportModel(0).url, "OPENAI_API_KEY": "unused"}
    env = {"HOME": str(folder), "LANGSMITH_TRACING": "false", **model, **variables}
    done = subprocess.run([VENV / "bin/python", "agent.py"], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "could not be reported" not in done.stderr, done.stderr[-3000:]


def check(api, setup, turns, state):
    """`turns` are those of `run`, newest first. The one that worked must be in `state`."""
    refused, answered = (api.get(f"/turns/{turn['id']}") for turn in turns)
    assert (answered["state"], answered["tool_calls"]) == (state, 3)
    assert [(child["task"], child["state"]) for child in answered["subagents"]] == [("expert", "completed")]
    assert answered["usage"]["input_tokens"] == setup.input_tokens
    assert (refused["state"], refused["tool_calls"]) == ("error", 0) and "Traceback" not in refused["cause"]
