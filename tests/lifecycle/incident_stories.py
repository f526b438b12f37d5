"""What the tests of incidents have in common."""

from lifecycle.models import Incident

BEAT = {"type": "heartbeat", "every": 1, "boot": "one"}
JOB = {"type": "job.scheduled", "job": "backup", "name": "Backup", "every": 600, "grace": 10}


def story():
    """Each incident's kind, and how it ended."""
    return list(Incident.objects.order_by("pk").values_list("kind", "resolution"))


def run_job(world, **fields):
    world.send({"type": "job.started", "job": "backup"}, {"type": "job.finished", "job": "backup", **fields})
    world.wait(3)
