import json
import shlex
import shutil
import sysconfig

from django import template
from django.conf import settings

from feed.pages import drawings, parts
from lifecycle.api.ingest import EXAMPLE
from lifecycle.core import text

LONGEST_TEXT = 4000

register = template.Library()
for tag in (parts.icon, parts.took, drawings.plot, drawings.table, drawings.spark, drawings.strip, drawings.timeline):
    register.simple_tag(tag)
for function in (parts.cost, parts.mark, parts.when, text.clip, text.count):
    register.filter(function.__name__, function)


@register.filter
def excerpt(words: str) -> str:
    return text.clip(words.strip(), LONGEST_TEXT) or "(no text)"


@register.filter
def ending(words: str) -> str:
    return text.clip(words.strip()[::-1], 120)[::-1]


@register.filter
def is_long(words: str) -> bool:
    return len(words) > LONGEST_TEXT


@register.filter
def thousands(number: int) -> str:
    return f"{number:,}"


@register.simple_tag
def public_url() -> str:
    return settings.PUBLIC_URL


@register.simple_tag
def is_demo() -> bool:
    return settings.DEMO


@register.simple_tag
def program() -> str:
    """Our command, with its folder if a shell would not find it, as after `make run`."""
    name = "openclaw-web"
    installed = shutil.which(name, path=sysconfig.get_path("scripts"))
    return shlex.quote(installed) if installed and not shutil.which(name) else name


@register.simple_tag
def example_request() -> str:
    """A command that makes a token and reports one turn with it."""
    events = ",\n  ".join(map(json.dumps, EXAMPLE["events"]))
    return (
        f"curl {shlex.quote(f'{settings.PUBLIC_URL}/api/v1/events')} \\\n"
        f' -H "Authorization: Bearer $({program()} token bot --scope ingest)" \\\n'
        " -H 'Content-Type: application/json' \\\n"
        f""" -d '{{"events": [\n  {events}]}}'"""
    )
