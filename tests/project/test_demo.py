import os
import re
import subprocess
import sys

import httpx

from tests.rig.background import eventually
from tests.rig.discord import Discord
from tests.rig.process import Process
from tests.rig.product import COMMAND
from tests.rig.sign_in import follow_link


def test_the_demo_fills_every_page_posts_nowhere_and_leaves_nothing(tmp_path):
    discord, log, scratch = Discord(), tmp_path / "log", tmp_path / "tmp"
    scratch.mkdir()
    real = {
        "OPENCLAW_WEB_HOME": str(tmp_path / "home"),
        "DATABASE_URL": "would be refused",
        "REDIS_URL": "would be refused",
        "DISCORD_BOT_TOKEN": "rig.bot.token",
        "DISCORD_API_URL": discord.url,
    }
    demo = Process(
        [*COMMAND, "serve", "--demo", "--port", "0"], log, env={**os.environ, **real, "TMPDIR": str(scratch)}
    )
    try:
        link = eventually(lambda: re.search(r"(http\S+)/sign-in\S+", log.read_text()), 120)
        assert link, log.read_text()
        browser = httpx.Client(base_url=link[1], follow_redirects=True, trust_env=False, timeout=30)
        follow_link(browser, link[0])
        for path, words in (
            ("/", ("Stalled", "Not delivered", "did not start", "Working")),
            ("/incidents", ("Mark handled", "Recovered", "Handled")),
            ("/history?q=bot", ("#recorded", "20 tool calls", "Delivered")),
            ("/subagents", ("Completed",)),
            ("/jobs", ("Succeeded", "Failed")),
            ("/insights", ("Failing tools", "web_fetch")),
        ):
            assert eventually(lambda: all(word in browser.get(path).text for word in words), 120), path  # noqa: B023
        assert list(scratch.iterdir())
        demo.root.terminate()
        assert demo.root.wait(30) == 0
    finally:
        demo.kill()
    assert (discord.log, list(scratch.iterdir()), (tmp_path / "home").exists()) == ([], [], False)
    assert "Traceback" not in log.read_text() and "WARNING" not in log.read_text()


def test_the_demo_needs_no_signal_that_windows_lacks():
    code = "import signal; del signal.SIGHUP; from openclaw_web.demo import isolation; isolation.enter()"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).stderr == b""
