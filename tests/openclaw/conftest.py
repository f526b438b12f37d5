import os

import pytest

from tests.openclaw.installation import Installation


@pytest.fixture
def openclaw(transactional_db, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.endswith("_API_KEY")]:
        monkeypatch.delenv(name)
    for name, variable in (("home", "OPENCLAW_WEB_HOME"), ("state", "OPENCLAW_STATE_DIR")):
        (tmp_path / name).mkdir()
        monkeypatch.setenv(variable, str(tmp_path / name))
    return Installation(tmp_path / "state")
