"""The whole product inside the test's process, on a clock that only moves when the test says so."""

import json
from concurrent import futures
from datetime import UTC, datetime, timedelta

import httpx
from django.core.handlers.wsgi import WSGIHandler

from lifecycle.background import nudges, sweeps
from lifecycle.models import Activity, Pulse, Token, Turn

from .agent import Api, key


class Clock:
    """Each reading is a little later than the last, as on a real one."""

    def __init__(self):
        self.moment = datetime.now(UTC)

    def now(self):
        self.moment += timedelta(microseconds=200)
        return self.moment

    def time(self):
        return self.moment.timestamp()


class World(Api):
    """Real views, tasks, sweeps, client libraries and stand-ins. Only Celery's queue is replaced, by a loop."""

    def __init__(self, clock, discord, model):
        self.clock, self.discord, self.model = clock, discord, model
        self.in_flight = []  # calls that nobody waits for, such as the utility model's
        self.working = True  # False: the workers are dead, and their nudges are lost
        self.admin, self.ingest = self.client("admin"), self.client("ingest")

    def client(self, scope, source=None, **limits):
        token, secret = Token.issue(source or f"{scope}-{key()}", scope)
        Token.objects.filter(pk=token.pk).update(**limits)
        transport, headers = httpx.WSGITransport(WSGIHandler()), {"Authorization": f"Bearer {secret}"}
        return httpx.Client(transport=transport, base_url="http://127.0.0.1/api/v1", headers=headers)

    def settle(self):
        """Run every task that is due now, and those that they cause."""
        for _ in range(10_000):
            futures.wait(self.in_flight, 30)
            self.in_flight.clear()
            if not (ready := nudges.timetable.take(self.clock.now())):
                return
            task, args = ready
            if self.working:
                task(*json.loads(json.dumps(args)))
        raise AssertionError("the tasks never came to rest")

    def wait(self, seconds):
        """Let time pass. Over a long wait, sweeps are further apart than in real life."""
        end = self.clock.moment + timedelta(seconds=seconds)
        step = timedelta(seconds=max(sweeps.TICK, seconds / 40))
        while self.clock.moment < end:
            next_sweep = min(self.clock.moment + step, end)
            while (due := nudges.timetable.next_time()) and due <= next_sweep:
                self.clock.moment = max(self.clock.moment, due)
                self.settle()
            self.clock.moment = max(self.clock.moment, next_sweep)
            Pulse.objects.update(at=self.clock.moment)
            self.sweep()

    def sweep(self):
        now = self.clock.now()
        for entry in sweeps.registered:
            if abs(now - entry.last) >= entry.every:
                entry.last = now
                entry.look(now)
        self.settle()

    def be_down_for(self, seconds):
        """Stop, forget all that was in memory, and start again later."""
        self.sweep()
        nudges.timetable = nudges.Timetable()
        self.clock.moment += timedelta(seconds=seconds)
        self.working = True
        self.sweep()

    @staticmethod
    def row(turn):
        return Turn.objects.get(key=turn.key)

    def state(self, turn):
        row = self.row(turn)
        return (row.state, row.reason) if row.state == "timeout" else row.state

    @staticmethod
    def activity(turn=None):
        items = Activity.objects.filter(turn__key=turn.key) if turn else Activity.objects.all()
        return list(items.order_by("pk").values_list("kind", flat=True))
