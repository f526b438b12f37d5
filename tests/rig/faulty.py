"""`manage.py`, in which a part of the runtime raises for as long as the home folder has a file named `fail-PART`."""

from kombu.transport import memory

from lifecycle import environment
from openclaw_web import cli, startup


def break_on_demand(part, owner, name):
    original = getattr(owner, name)

    def call(*args, **kwargs):
        if (environment.home() / f"fail-{part}").exists():
            raise RuntimeError(f"{part} was told to fail")
        return original(*args, **kwargs)

    setattr(owner, name, call)


if __name__ == "__main__":
    startup.load_django()
    from lifecycle import watchdog
    from lifecycle.work import queue, schedule

    break_on_demand("worker", memory.Transport, "drain_events")
    break_on_demand("periodic", schedule, "run_due")
    break_on_demand("publisher", queue.outbox, "take")
    break_on_demand("check_deadlines", watchdog, "patrol")
    cli.main()
