"""The docs are checked against the code."""

import json
import re
from pathlib import Path

import pytest

from lifecycle.core.settings import DEFAULTS
from lifecycle.work import proxies
from narration import platforms
from openclaw_web.variables import VARIABLES

ROOT = Path(__file__).parents[2]
SETTINGS_PAGE = (ROOT / "docs/settings.md").read_text()


def test_every_setting_is_listed_with_its_default():
    listed = dict(re.findall(r"^\| `([a-z_]+)` \| (.+?) \|", SETTINGS_PAGE, re.MULTILINE))
    defaults = DEFAULTS.model_dump(mode="json", warnings=False)
    assert listed.keys() == defaults.keys()
    del listed["activity_kinds"], defaults["activity_kinds"]
    assert {name: json.loads(value.strip("`")) for name, value in listed.items()} == defaults


def test_every_variable_is_listed():
    code = "".join(path.read_text() for name in ("openclaw_web", "narration") for path in (ROOT / name).rglob("*.py"))
    read = set(re.findall(r'(?:environment\.(?:get|variable)|url|whole_number|choice)\("([A-Z_]+)"', code))
    read |= {f"{name.upper()}_{suffix}" for name in platforms.NAMES for suffix in ("BOT_TOKEN", "API_URL", "PROXY")}
    read |= set(proxies.VARIABLES)
    rows = re.findall(r"^\| (`[A-Z].*?) \|", SETTINGS_PAGE, re.MULTILINE)
    assert set(re.findall(r"[A-Z_]+", " ".join(rows))) == read - {"OPENCLAW_WEB_DEMO"} | {"OPENCLAW_WEB_HOME"}
    assert set(VARIABLES) == read - {"OPENCLAW_WEB_DEMO"}


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
