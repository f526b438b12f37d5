"""The `openclaw-web` command."""

import sys

from django.core.management import execute_from_command_line
from django.db import OperationalError

from lifecycle.core.text import one_line
from openclaw_web import __version__, startup
from openclaw_web.demo import isolation

USAGE = """\
Usage: openclaw-web COMMAND [--help]

  serve       Run the dashboard, the API, a worker and the watchdog
  service     Have systemd or launchd keep `serve` running
  connect     Wire an agent to this service
  disconnect  Undo that
  link        Print a one-time sign-in link
  token       Print a new API token
  doctor      Check the set-up, and name the fix for each fault
  worker      Run one more worker, with Postgres and Redis
  forget      Erase what is held of one person
  backup      Copy the database into a file
  restore     Load such a file into a new database

`openclaw-web help` lists Django's commands as well."""


def main() -> None:
    if sys.argv[1:] in ([], ["-h"], ["--help"]):
        print(USAGE)
        return
    if sys.argv[1:] in (["--version"], ["version"]):  # Django would answer with its own
        print(__version__)
        return
    if sys.argv[1] == "serve" and "--demo" in sys.argv and not {"-h", "--help"} & set(sys.argv):
        isolation.enter()
    startup.load_django()
    try:
        execute_from_command_line(["openclaw-web", *sys.argv[1:]])
    except OperationalError as error:
        if "--traceback" in sys.argv:
            raise
        sys.exit(f"openclaw-web: The database cannot be used: {one_line(str(error), 400)}. Run `openclaw-web doctor`.")
