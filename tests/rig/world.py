"""The whole product inside the test's process, on a clock that only moves when the test says so."""

import json
from collections import Counter
from concurrent import futures
from datetime import UTC, datetime, timedelta

import httpx
from celery import current_app
from django.core.handlers.wsgi import WSGIHandler

from lifecycle import counts
from lifecycle.facts_store import facts_of
from lifecycle.models import Activity, ServiceHeartbeat, Token, Turn
from lifecycle.work import queue, schedule

from .agent import Api, key


class Clock:
    """Each reading is a little later than the last, as on a real one."""

    def __init__(self):
        self.moment = datetime.now(UTC).replace(microsecond=0)  # some work is timed to the half second

    def now(self):
        self.moment += timedelta(microseconds=200)
        return self.moment

    def time(self):
        return self.moment.timestamp()


class World(Api):
    """Real views, tasks, periodic checks, client libraries and stand-ins. Only Celery itself is replaced, by a loop."""

    def __init__(self, clock, discord, model):
        self.clock, self.discord, self.model = clock, discord, model
        self.in_flight = []  # calls that nobody waits for, such as the utility model's
        self.working = True  # False: the workers are dead, and their tasks are lost
        self.queued = []  # what Celery would hold
        self.beat_sent = {}
        self.admin, self.ingest = self.client("admin"), self.client("ingest")

    def client(self, scope, source=None, **limits):
        token, secret = Token.issue(source or f"{scope}-{key()}", scope)
        Token.objects.filter(pk=token.pk).update(**limits)
        transport, headers = httpx.WSGITransport(WSGIHandler()), {"Authorization": f"Bearer {secret}"}
        return httpx.Client(transport=transport, base_url="http://127.0.0.1/api/v1", headers=headers)

    def pending(self):
        """The task calls that have been enqueued and have not run, the soonest first."""
        while call := queue.outbox.take(timeout=0):
            self.queued.append(call._replace(eta=call.eta or self.clock.moment))
        self.queued.sort(key=lambda call: call.eta)
        return self.queued

    def settle(self):
        """Run every task that is due now, and those that they cause."""
        for _ in range(10_000):
            futures.wait(self.in_flight, 30)
            self.in_flight.clear()
            if not self.pending() or self.queued[0].eta > self.clock.now():
                return
            task, args, _ = self.queued.pop(0)
            if self.working:
                task(*json.loads(json.dumps(args)))
        raise AssertionError("the tasks never came to rest")

    def wait(self, seconds):
        """Let time pass. Over a long wait, periodic checks are further apart than in real life."""
        end = self.clock.moment + timedelta(seconds=seconds)
        step = timedelta(seconds=max(schedule.TICK, seconds / 40))
        while self.clock.moment < end:
            next_tick = min(self.clock.moment + step, end)
            while self.pending() and self.queued[0].eta <= next_tick:
                self.clock.moment = max(self.clock.moment, self.queued[0].eta)
                self.settle()
            self.clock.moment = max(self.clock.moment, next_tick)
            ServiceHeartbeat.objects.update(at=self.clock.moment)
            self.tick()

    def sleep(self, seconds):
        """Let time pass in which only the heartbeat is written."""
        self.clock.moment += timedelta(seconds=seconds)
        ServiceHeartbeat.objects.update(at=self.clock.moment)

    def tick(self):
        """Run the periodic checks and the scheduled tasks that are due."""
        now = self.clock.now()
        for entry in schedule.registered:
            if entry.is_due(now):
                entry.last_run = now
                entry.check(now)
        for name, entry in current_app.conf.beat_schedule.items():
            if now - self.beat_sent.setdefault(name, now) >= entry["schedule"].run_every:
                self.beat_sent[name] = now
                queue.enqueue(current_app.tasks[name])
        self.settle()

    def be_down_for(self, seconds):
        """Stop, forget all that was in memory, and start again later."""
        self.tick()
        queue.outbox, self.queued = queue.Outbox(), []
        self.clock.moment += timedelta(seconds=seconds)
        self.working = True
        self.tick()

    @staticmethod
    def row(turn):
        return Turn.objects.get(key=turn.key)

    @staticmethod
    def check_totals():
        for model, column in counts.STATE_COLUMNS.items():
            assert +Counter(counts.totals(model)) == Counter(model.objects.values_list(column, flat=True))
            assert min(counts.totals(model).values(), default=0) >= 0

    def facts(self, turn):
        row = self.row(turn)
        return facts_of([row])[row.pk]

    def state(self, turn):
        row = self.row(turn)
        return (row.state, row.reason) if row.state == "timeout" else row.state

    @staticmethod
    def activity(turn=None):
        items = Activity.objects.filter(turn__key=turn.key) if turn else Activity.objects.all()
        return list(items.order_by("pk").values_list("kind", flat=True))
