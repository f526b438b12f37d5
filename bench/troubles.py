"""Faults for the chaos run that must each open an incident, resolve it, and reach a phone both times."""

import time
from collections import Counter
from contextlib import suppress

import httpx

from lifecycle.core.states import IncidentKind
from tests.rig.agent import key
from tests.rig.background import eventually
from tests.rig.discord import Fault
from tests.rig.receivers import Phone

PATIENCE = 180
REQUEST = "Trouble"


class Troubles:
    def __init__(self, product):
        self.product, self.phone, self.played = product, Phone(), []
        self.phone.is_flaky = True
        self.mortal = product.client("ingest")
        target = {"url": self.phone.url, "kinds": list(IncidentKind)}
        product.admin.post("/alerts", json=target).raise_for_status()

    def plays(self, jobs):
        """One fault of each kind that has a shared cause, and many that have their own."""
        return [self.dead_source, self.outage, self.refusal, *[self.approval, self.failed_job] * jobs]

    def dead_source(self):
        self.send({"type": "heartbeat", "every": 1, "boot": "one"}, via=self.mortal)
        self.wait_for("source.down")
        self.send({"type": "heartbeat", "every": 80_000, "boot": "one"}, via=self.mortal)

    def outage(self):
        turn, fault = self.answer_into(503)
        self.wait_for("delivery.delayed", turn=turn)
        fault.times = 0

    def refusal(self):
        turn, fault = self.answer_into(403)
        self.wait_for("turn.undelivered", turn=turn)
        fault.times = 0
        self.send({"type": "reply", "turn": turn, "text": "Here it is."})

    def approval(self):
        turn, _ = self.ask(approval_seconds=1)
        self.send({"type": "waiting", "turn": turn, "on": "approval"})
        self.wait_for("turn.approval", turn=turn)
        self.send({"type": "turn.finished", "turn": turn, "outcome": "cancelled"})

    def failed_job(self):
        job = f"job-{key()}"
        self.send({"type": "job.finished", "job": job, "ok": False})
        self.wait_for("job.failed", words=job)
        self.send({"type": "job.finished", "job": job, "ok": True})

    def faults(self):
        found, incidents = Counter(), self.incidents()
        found["incidents never resolved"] = sum(incident["state"] != "resolved" for incident in incidents)
        groups = {incident["id"]: incident["group"] for incident in incidents}
        told = {(groups.get(int(alert["message"].rpartition("/")[2])), alert["type"]) for alert in self.phone.received}
        for incident in self.played:
            if incident is None:
                found["incidents never opened"] += 1
            else:
                found["alerts lost"] += len({(incident["group"], "failure"), (incident["group"], "success")} - told)
        return found

    def ask(self, **settings):
        turn, channel = key(), self.product.discord.new_channel()
        if settings:
            self.request(self.product.admin, "PATCH", f"/settings/discord/{channel}", json=settings)
        chat = {"platform": "discord", "channel": channel}
        self.send({"type": "message.received", "turn": turn, "text": REQUEST, "chat": chat})
        return turn, channel

    def answer_into(self, status):
        turn, channel = self.ask()
        self.product.discord.faults.append(fault := Fault(channel, status, times=1e9))
        self.send({"type": "reply", "turn": turn, "text": "Here it is."})
        self.send({"type": "turn.finished", "turn": turn, "outcome": "ok"})
        return turn, fault

    def wait_for(self, kind, turn=None, words=""):
        """Wait until the fault's incident is open, and note it."""

        def find():
            time.sleep(1)
            for incident in self.incidents(kind=kind, state="open"):
                if words in incident["text"] and (
                    turn is None or self.get(f"/turns/{incident['turn']}")["key"] == turn
                ):
                    return incident
            return None

        self.played.append(eventually(find, PATIENCE) or None)

    def incidents(self, **filters):
        page = self.get("/incidents", params={"limit": 200, **filters})
        found = page["results"]
        while page["next"]:
            page = self.get(page["next"])
            found += page["results"]
        return found

    def get(self, path, **options):
        return self.request(self.product.admin, "GET", path, **options).json()

    def send(self, event, via=None):
        self.request(via or self.product.ingest, "POST", "/events", json={"events": [{"id": key(), **event}]})

    @staticmethod
    def request(client, method, path, **options):
        """Repeat it until the service, which may be restarting, has taken it."""

        def attempt():
            with suppress(httpx.TransportError):
                if (response := client.request(method, path, **options)).is_success:
                    return response
            time.sleep(0.5)
            return None

        response = eventually(attempt, PATIENCE)
        assert response, f"no process took {method} {path}"
        return response
