"""When a failed webhook call is made again."""

from email.utils import formatdate

import pytest
from aiohttp import web

from feed.models import WebhookCall
from tests.feed.test_webhooks import Endpoint, happen


class Busy(Endpoint):
    retry_after = ""

    async def handle(self, request):
        response = await super().handle(request)
        return web.Response(status=response.status, headers={"Retry-After": self.retry_after})


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("as_a_date", [False, True])
def test_retry_after_holds_back_every_call_to_that_webhook(world, status, as_a_date):
    busy, other = Busy(world, status, 204), Endpoint(world)
    busy.retry_after = formatdate(world.clock.time() + 120, usegmt=True) if as_a_date else "120"
    happen(world)
    happen(world, wait=110)
    assert (len(busy.received), len(other.received)) == (1, 2)
    world.wait(15)
    assert [call["state"] for call in busy.log()] == ["delivered"] * 2


@pytest.mark.parametrize(("value", "seconds"), [("soon", 3), ("-5", 3), ("nan", 3), ("0", 3), ("9" * 400, 9 * 3600)])
def test_an_odd_retry_after_is_ignored_or_capped(world, value, seconds):
    Busy(world, 429).retry_after = value
    happen(world)
    call = WebhookCall.objects.get()
    assert (call.due_at - call.attempts.get().at).total_seconds() == pytest.approx(seconds, abs=0.61)


def test_calls_that_fail_together_come_back_apart(world):
    Endpoint(world, 503)
    happen(world, 8)
    waits = {(call.due_at - call.attempts.get().at).total_seconds() for call in WebhookCall.objects.all()}
    assert len(waits) > 4 and all(2.4 <= wait <= 3 for wait in waits)
