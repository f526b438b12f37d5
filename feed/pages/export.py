"""History as a CSV file, with the same filters as the page."""

import csv
from collections.abc import Iterator
from datetime import datetime

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache

from feed.pages import history
from feed.pages.names import Names
from feed.pages.page import Visit
from lifecycle.models import Turn

MOST_TURNS = 200_000
AT_ONCE = 2000

_PLAIN = ("state", "reason", "platform", "channel", "thread", "agent", "sender", "sender_name", "request")
_NUMBERS = ("tool_calls", "input_tokens", "output_tokens", "cost", "unpriced_calls")
COLUMNS = ("id", "asked_at", "answered_at", "closed_at", "channel_name", *_PLAIN, *_NUMBERS)
# A spreadsheet takes a cell that starts with one of these for a formula.
_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_EXACT_DIGITS = 15


@never_cache
@login_required
def history_csv(request: HttpRequest) -> HttpResponse:
    visit = Visit.of_request(request)
    ids = history.matching(visit, MOST_TURNS + 1)
    if len(ids) > MOST_TURNS:
        problem = f"More than {MOST_TURNS:,} turns match. Choose a shorter range of dates."
        return HttpResponse(problem, status=400, content_type="text/plain; charset=utf-8")
    response = HttpResponse(content_type="text/csv; charset=utf-8")
    response["Content-Disposition"] = 'attachment; filename="history.csv"'
    response.write("\ufeff")  # without it, Excel does not read the file as UTF-8
    writer = csv.writer(response, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(COLUMNS)
    for start in range(0, len(ids), AT_ONCE):
        writer.writerows(_rows(visit, ids[start : start + AT_ONCE]))
    return response


def as_text(value: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula, or round as a number."""
    is_long_number = len(value) > _EXACT_DIGITS and value.replace(".", "", 1).isdecimal()
    is_formula = value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r", "\n"))
    return f"'{value}" if is_formula or is_long_number else value


def _rows(visit: Visit, ids: list[int]) -> Iterator[list[object]]:
    def local(moment: datetime | None) -> str:
        return moment.astimezone(visit.zone).isoformat(timespec="seconds") if moment else ""

    turns = list(Turn.objects.filter(pk__in=ids).defer("record_json").order_by("-opened_at", "-pk"))
    names = Names(turns)
    for turn in turns:
        times = map(local, (turn.opened_at, turn.answered_at, turn.closed_at))
        texts = [names.of(turn), *(getattr(turn, name) or "" for name in _PLAIN)]
        yield [turn.pk, *times, *map(as_text, texts), *(getattr(turn, name) for name in _NUMBERS)]
