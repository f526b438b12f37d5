"""The built wheels have all that the checkout has."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx

from tests.rig.discord import Discord
from tests.rig.model import Model
from tests.rig.product import Product

ROOT = Path(__file__).parents[2]


def build(project, folder):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=project, check=True)
    (wheel,) = folder.glob("*.whl")
    return wheel


def test_the_client_installs_and_reports_with_no_other_package(product, tmp_path):
    wheel, site = build(ROOT / "openclaw_web/client", tmp_path), tmp_path / "site"
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-index", "--target", site, wheel], check=True)
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"openclaw_web_client"}
    script = """
from openclaw_web_client import Client
with Client(heartbeat=None).turn("Hello") as turn:
    turn.reply("Hi")
"""
    token = product.ingest.headers["Authorization"].removeprefix("Bearer ")
    env = {**os.environ, "PYTHONPATH": str(site), "OPENCLAW_WEB_URL": product.url, "OPENCLAW_WEB_TOKEN": token}
    subprocess.run([sys.executable, "-S", "-c", script], cwd=tmp_path, env=env, check=True, timeout=60)
    assert [turn["state"] for turn in product.get("/turns")["results"]] == ["responded"]


def test_it_runs_the_main_job_and_the_dashboard_outside_the_checkout(tmp_path):
    zipfile.ZipFile(build(ROOT, tmp_path)).extractall(site := tmp_path / "site")
    assert (site / "lifecycle/sources/openclaw/plugin/openclaw.plugin.json").exists()
    start = f"import openclaw_web.cli as cli; assert cli.__file__.startswith({str(site)!r}); cli.main()"
    product = Product(
        tmp_path, Discord(), Model(), {"PYTHONPATH": str(site)}, command=[sys.executable, "-P", "-c", start]
    )
    try:
        product.configure("/agents/narrated", utility_model="utility")
        product.warm_up()
        with httpx.Client(base_url=product.url, follow_redirects=True, trust_env=False) as browser:
            assets = re.findall(r'"(/static/[^"]+)"', browser.get("/").text)
            assert assets and {browser.get(asset).status_code for asset in assets} == {200}
    finally:
        product.kill()
