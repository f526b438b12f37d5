"""The product's own settings, in a throwaway home and with none of the developer's credentials."""

import atexit
import os
import re
import shutil
import tempfile

for name in [name for name in os.environ if re.search(r"_BOT_TOKEN|_API_URL$|^UTILITY_MODEL|^OPENCLAW_", name)]:
    del os.environ[name]
os.environ["OPENCLAW_WEB_HOME"] = tempfile.mkdtemp(prefix="openclaw-web-tests-")
atexit.register(shutil.rmtree, os.environ["OPENCLAW_WEB_HOME"], ignore_errors=True)

from openclaw_web.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

if "sqlite" in DATABASES["default"]["ENGINE"]:  # noqa: F405  # sockets read from other threads, so not in memory
    DATABASES["default"]["TEST"] = {"NAME": HOME / "tests.sqlite3"}  # noqa: F405
