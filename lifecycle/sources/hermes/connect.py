"""`connect hermes` and `disconnect hermes`."""

import itertools
import json
from collections.abc import Sequence
from typing import Any

import yaml

from lifecycle import environment
from lifecycle.models import Scope, Source, Token
from lifecycle.sources import ConnectError, Plan, retiring
from lifecycle.sources.files import explained
from lifecycle.sources.hermes import journal, yaml_text
from lifecycle.sources.hermes.doctor import diagnose
from lifecycle.sources.hermes.home import PLUGIN, Home
from lifecycle.sources.hermes.journal import Connection, Edit
from lifecycle.sources.hermes.survey import ENABLED, names_in, survey

__all__ = ["diagnose", "plan_connect", "plan_disconnect"]

RESTART = "Run `hermes gateway restart`, since Hermes loads its plugins only when it starts."


def plan_connect(url: str) -> Plan:
    home = Home.find()
    if not home.config_file.exists():
        raise ConnectError(f"There is no Hermes config at {home.config_file}. If it is elsewhere, set HERMES_HOME.")
    connection = journal.load().get(home.path) or _new_connection()
    found, changes = survey(home, connection.source), list[str]()

    link, token = {**home.connection(), "url": url, "source": connection.source}, None
    if not home.token():
        token = Token(scope=Scope.INGEST)
        link["token"] = token.generate()
        changes.append(f"Create an ingest token for the source {connection.source}")
    if link != home.connection() or not home.has_current_plugin():
        changes.append(f"Copy the plugin, which reports to {url}, to {home.plugin}")
    original = text = home.config_text()
    config = yaml.safe_load(original)
    edits = [Edit(keys=keys, before=yaml_text.get(config, keys), after=new) for keys, new in found.settings.items()]
    for edit in edits:
        text = _put(home, text, edit.keys, edit.after)
        changes.append(f"Set {'.'.join(edit.keys)} to {json.dumps(edit.after)} in {home.config_file}")
    changes += [f"Set {name} to false in {home.env_file}" for name in found.switches]
    variables = {name: value for name, value in found.variables.items() if environment.stored().get(name) != value}
    changes += [f"Set {name} in {environment.env_file()}" for name in variables]

    def apply() -> None:
        if edits:
            # Only a file that nobody else has changed can be restored as a whole.
            connection.original = connection.original if connection.edits else original
            connection.written = text if not connection.edits or connection.written == original else ""
            connection.edits += edits
        connection.switches |= found.switches
        connection.variables = {name: environment.stored().get(name) for name in variables} | connection.variables
        with explained(home.path):
            journal.store(home.path, connection)  # first, so that `disconnect` can undo a partial change
            if token:
                token.source = Source.objects.get_or_create(name=connection.source)[0]
                token.save()
            home.install_plugin(link)
            for name, value in variables.items():
                environment.store(name, value)
            for name in found.switches:
                home.set_variable(name, "false")
            if edits:
                home.save_config(text)

    steps = [RESTART, "Then mention the bot. `openclaw-web doctor` checks every link."]
    return Plan(changes, apply, found.gaps, steps if changes else [])


def plan_disconnect() -> Plan:
    home, connections = Home.find(), journal.load()
    if not (connection := connections.get(home.path)):
        elsewhere = [f"To disconnect {other}, set HERMES_HOME to it." for other in connections]
        return Plan([], lambda: None, [f"{home.path} was not connected from here.", *elsewhere])
    current = home.config_text()
    text, notes = _restored(home, current, connection)
    switches = {name: was for name, was in connection.switches.items() if home.variables().get(name) == "false"}
    changes = [f"Restore our changes in {home.config_file}"] if text != current else []
    changes += [f"Set {name} to {was} in {home.env_file}" for name, was in switches.items()]
    for name, was in connection.variables.items():
        changes.append(f"{'Remove' if was is None else 'Restore'} {name} in {environment.env_file()}")
    if retiring.open_turns(connection.source):
        changes.append("Close the turns that are still open")
    changes += [f"Revoke the ingest tokens of the source {connection.source}", f"Remove {home.plugin}"]

    def apply() -> None:
        with explained(home.path):
            retiring.retire(connection.source)  # first, while we can still act as its bots
            if text != current:
                home.save_config(text)
            for name, was in switches.items():
                home.set_variable(name, was)
            for name, value in connection.variables.items():
                environment.store(name, value)
            home.remove_plugin()
            journal.store(home.path, None)

    return Plan(changes, apply, notes, [RESTART])


def _restored(home: Home, text: str, connection: Connection) -> tuple[str, list[str]]:
    """Return the config without our edits, and a note for each that the operator has changed since."""
    if not text:
        return text, []
    if text == connection.written:
        return connection.original, []
    notes = []
    for edit in reversed(connection.edits):
        config = yaml.safe_load(text)
        if edit.keys == ENABLED:
            others = [name for name in names_in(config, ENABLED) if name != PLUGIN]
            text = _put(home, text, ENABLED, others or (None if edit.before is None else []))
        elif yaml_text.get(config, edit.keys) == edit.after:
            text = _put(home, text, edit.keys, edit.before)
        else:
            notes.append(f"{'.'.join(edit.keys)} has been changed since, and stays as it is now.")
    return text, notes


def _put(home: Home, text: str, keys: Sequence[str], value: Any) -> str:
    if yaml_text.get(yaml.safe_load(text), keys) == value:
        return text
    try:
        return yaml_text.put(text, keys, value)
    except yaml_text.NotEditableError:
        raise ConnectError(
            f"{'.'.join(keys)} in {home.config_file} cannot be changed without changing something else, as when its "
            f"section is a YAML anchor. Set it to {json.dumps(value)} yourself, and run this again."
        ) from None


def _new_connection() -> Connection:
    """Choose a name for the gateway, which is a source of its own."""
    taken = {connection.source for connection in journal.load().values()}
    names = itertools.chain(["hermes"], (f"hermes_{number}" for number in itertools.count(2)))
    return Connection(source=next(name for name in names if name not in taken))
