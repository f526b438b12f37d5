import shutil
import subprocess
from pathlib import Path

import pytest


def node_version():
    return (
        int(subprocess.check_output(["node", "-p", "parseInt(process.versions.node)"])) if shutil.which("node") else 0
    )


def test_the_plugin():
    if node_version() < 20:
        pytest.skip("The plugin's tests need Node.js 20 or newer.")
    done = subprocess.run(
        ["node", Path(__file__).with_name("plugin.test.mjs")], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
