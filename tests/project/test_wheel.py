"""A built wheel has all that the checkout has."""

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


def test_it_runs_the_main_job_and_the_dashboard_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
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
