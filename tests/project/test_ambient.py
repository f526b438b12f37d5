"""Variables that were set for some other program, and that our libraries would read."""

import asyncio
import re
from pathlib import Path

import openai
import pytest

from narration.narrator import client
from tests.rig import background
from tests.rig.background import eventually, free_port
from tests.rig.model import Model
from tests.rig.product import Product


def openai_variables():
    """From the library's source, so that one added by a new release is tried too."""
    source = "".join(path.read_text() for path in Path(openai.__file__).parent.rglob("*.py"))
    return set(re.findall(r'environ(?:\.get\(|\[)\s*"([A-Z_]+)"', source))


@pytest.mark.parametrize("key", ["ours", ""])
@pytest.mark.parametrize(
    "headers", ["X-Team: theirs", "authorization: Bearer theirs\nUser-Agent: theirs\nHost: theirs", "X-Name: thé\x01"]
)
def test_no_variable_of_the_openai_library_reaches_a_provider(monkeypatch, key, headers):
    requests = []

    async def provider(request):
        requests.append((request.path_qs, dict(request.headers), await request.json()))
        return Model.respond({"model": "utility"}, {"content": "OK"})

    def ask():
        client._client.cache_clear()
        return asyncio.run(client.complete(client.UtilityModel("utility"), [{"role": "user", "content": "Say OK."}]))

    monkeypatch.setenv("UTILITY_MODEL_URL", f"http://127.0.0.1:{background.serve(provider)}/v1")
    monkeypatch.setenv("UTILITY_MODEL_KEY", key)
    names = openai_variables()
    assert names > {"OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_API_KEY", "OPENAI_CUSTOM_HEADERS"}
    assert ask() == "OK"
    for name in names:
        monkeypatch.setenv(name, "theirs")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", headers)
    assert ask() == "OK"
    assert requests[0] == requests[1] and requests[1][1]["Authorization"] == f"Bearer {key or 'none'}"


def test_no_variable_of_celery_changes_our_queue(tmp_path, discord, model):
    nowhere = f"redis://127.0.0.1:{free_port()}"
    addresses = ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND")
    others = ("LOADER", "CONFIG_MODULE", "CUSTOM_WORKER_POOL", "WORKER_REVOKES_MAX", "BENCH_EVERY")
    env = {f"CELERY_{name}": nowhere for name in addresses} | {f"CELERY_{name}": "their.module" for name in others}
    product = Product(tmp_path, discord, model, env | {"C_STRICT_APP": "1", "KOMBU_LOG_DEBUG": "1"})
    try:
        (turn := product.ask()).answer()
        assert eventually(lambda: turn.reactions() == ["✅"], 40)
        show = "from openclaw_web.celery import app; c = app.conf; print(c.broker_read_url, c.broker_write_url)"
        assert product.command("shell", "--no-imports", "-c", show).split() == ["memory://localhost"] * 2
    finally:
        product.kill()
