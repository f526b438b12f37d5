"""What the sample agents are asked, and how they go about it."""

from dataclasses import dataclass
from typing import Any, NamedTuple


class Tool(NamedTuple):
    name: str
    title: str
    narration: str
    error: str = "The call timed out."  # for the times that it fails


@dataclass(frozen=True, slots=True)
class Story:
    agent: str
    chat: dict[str, Any]
    request: str
    tools: tuple[Tool, ...]
    answer: str
    subagents: tuple[tuple[str, str], ...] = ()  # task and summary


OPS = {"platform": "discord", "channel": "1100000000000000001", "name": "#ops"}
RELEASES = {"platform": "discord", "channel": "1100000000000000002", "name": "#releases"}
RESEARCH = {"platform": "slack", "channel": "C05RESEARCH", "name": "#research"}
SUPPORT = {"platform": "slack", "channel": "C05SUPPORT", "name": "#support"}
DIRECT = {"platform": "telegram", "channel": "700000001", "direct": True, "name": "Direct message"}

ROLLOUT = Story(
    "ops",
    OPS,
    "Why did last night’s rollout stop at 40%?",
    (
        Tool("read", "Read rollout.yaml", "Reading the rollout plan to see what gates each stage."),
        Tool("exec", "List failing pods", "Listing the failing pods and their health checks.", "Connection refused."),
        Tool("web_fetch", "Fetch the status page", "Checking the status page for an outage that night.", "HTTP 503."),
        Tool("exec", "Tail the deploy logs", "Reading the deploy logs around the time the rollout stopped."),
        Tool("grep", "Search for “readiness”", "Looking for where the readiness check is set."),
    ),
    "The canary’s readiness probe timed out, so the rollout paused itself. The new build warms its cache for about "
    "45 seconds, and the probe allows 30. Raising it to 60 lets the rollout continue.",
)
VENDORS = Story(
    "research",
    RESEARCH,
    "Compare three managed Postgres hosts for us: price, backups and EU regions",
    (
        Tool("memory_search", "Search memory for our database size", "Looking up how large the database is today."),
        Tool("web_search", "Search for managed Postgres hosts", "Choosing which hosts are worth comparing."),
        Tool("write", "Write comparison.md", "Putting the findings into one table."),
    ),
    "All three have EU regions. The second is cheapest at our size, and the only one with 35 days of point-in-time "
    "recovery in its base price. The full table is in comparison.md.",
    (
        ("Price each host at 200 GB with a standby", "They range from 310 to 540 a month."),
        ("Check backup and recovery terms", "Point-in-time recovery covers 7, 35 and 14 days."),
        ("List the EU regions of each host", "Each has at least two."),
    ),
)
NOTES = Story(
    "main",
    RELEASES,
    "Draft the release notes for 2.14",
    (
        Tool("exec", "List merged changes since 2.13", "Collecting what was merged since the last release."),
        Tool("read", "Read CHANGELOG.md", "Reading earlier notes to match their tone."),
        Tool("write", "Write notes-2.14.md", "Writing the notes, with the breaking change first."),
    ),
    "Version 2.14 adds saved filters and CSV export, and fixes nine bugs. One change is breaking: the v1 export "
    "route is gone. The draft is in notes-2.14.md.",
)
REFUND = Story(
    "support",
    SUPPORT,
    "Order 48213 was charged twice. Can you check and refund one?",
    (
        Tool("billing_lookup", "Look up order 48213", "Looking up the order and its payments.", "HTTP 429."),
        Tool("billing_lookup", "Compare the two charges", "Comparing the two charges to see if one is a duplicate."),
        Tool("read", "Read refund-policy.md", "Checking the refund policy before touching the charge."),
    ),
    "The second charge was a duplicate from a retried checkout. I have refunded it. Shall I email the customer too?",
)
BACKUP = Story(
    "ops",
    OPS,
    "Restore yesterday’s backup into staging and check the row counts",
    (
        Tool("exec", "Find the latest backup", "Finding yesterday’s backup."),
        Tool("exec", "Restore into staging", "Restoring the backup into staging.", "No space left on device."),
        Tool("exec", "Compare row counts", "Comparing row counts with production."),
    ),
    "Staging now has yesterday’s data. All 42 tables match production as of the backup.",
)
FLAKY = Story(
    "main",
    OPS,
    "The checkout test keeps failing in CI. Find out why",
    (
        Tool("web_fetch", "Fetch the last five CI runs", "Fetching recent CI runs to look for a pattern.", "HTTP 502."),
        Tool("read", "Read test_checkout.py", "Reading the checkout test and its fixtures."),
        Tool("exec", "Run the test 20 times", "Running the test repeatedly to see how it behaves.", "Exit code 1."),
        Tool("edit", "Edit conftest.py", "Freezing the clock in the fixture, which depended on the date."),
    ),
    "It fails when a run crosses midnight UTC, because the coupon fixture expires “today”. I froze the clock in the "
    "fixture, and it passed 20 runs in a row.",
    (("Bisect the commits since the last green run", "No commit is to blame: old ones fail as well."),),
)
TICKETS = Story(
    "support",
    SUPPORT,
    "Summarise this week’s tickets by theme",
    (
        Tool("helpdesk_search", "Fetch this week’s tickets", "Fetching this week’s tickets from the helpdesk."),
        Tool("write", "Write themes.md", "Grouping the tickets into themes."),
    ),
    "There were 86 tickets: 31 about sign-in, 22 about invoices, 14 about exports and 19 others.",
)
TRAIN = Story(
    "main",
    DIRECT,
    "Find me a train to Lyon on Friday morning",
    (
        Tool("web_search", "Search for Friday trains to Lyon", "Searching for trains to Lyon on Friday morning."),
        Tool("browser", "Open the timetable", "Comparing departure times and fares.", "The page did not load."),
    ),
    "The 07:52 gets in at 09:56 and is the cheapest direct one. Do you want me to hold a seat?",
)
CERTIFICATE = Story(
    "ops",
    OPS,
    "When does the API certificate expire?",
    (Tool("exec", "Inspect the certificate", "Checking the certificate’s expiry date."),),
    "In 61 days. It renews by itself 30 days before that.",
)


def _quick(like: Story, request: str, tool: str, title: str, answer: str) -> Story:
    """One step, for the same agent in the same chat. It is only ever history, so nobody narrates it."""
    return Story(like.agent, like.chat, request, (Tool(tool, title, ""),), answer)


STORIES = (
    *(ROLLOUT, VENDORS, NOTES, REFUND, BACKUP, FLAKY, TICKETS, TRAIN, CERTIFICATE),
    _quick(ROLLOUT, "How full is the database disk?", "exec", "Check disk use", "It is 63% full, and gains 1% a week."),
    _quick(ROLLOUT, "Is the email queue draining?", "exec", "Check the queue", "Yes: 120 are left, from 4,000."),
    _quick(ROLLOUT, "Silence the staging alerts for an hour", "alerts", "Add a silence", "They are off for an hour."),
    _quick(REFUND, "Has invoice 2291 been paid?", "billing_lookup", "Look up the invoice", "Yes, by card on Monday."),
    _quick(REFUND, "What is our oldest open ticket?", "helpdesk_search", "Sort open tickets", "7714, at nine days."),
    _quick(REFUND, "Can a trial be extended twice?", "read", "Read trials.md", "Only with a manager’s approval."),
    _quick(REFUND, "Close the tickets about Tuesday’s outage", "helpdesk_update", "Close tickets", "I closed all 17."),
    _quick(NOTES, "What is still blocking 2.14?", "web_fetch", "Fetch the milestone", "Two reviews and one migration."),
    _quick(NOTES, "Tag the release candidate", "exec", "Push the tag", "v2.14.0-rc1 is tagged, and CI is building it."),
    _quick(VENDORS, "What changed in the storage prices?", "web_fetch", "Fetch the prices", "Egress is 8% cheaper."),
    _quick(VENDORS, "Find last quarter’s churn analysis", "memory_search", "Search memory", "It is in churn-q3.md."),
    _quick(TRAIN, "What is on my calendar tomorrow?", "calendar", "Read the calendar", "Planning at 10, then nothing."),
)


MODELS = {"main": "claude-sonnet-4-5", "ops": "claude-sonnet-4-5", "research": "gpt-5", "support": "gpt-5-mini"}
HELPER_MODEL = "claude-haiku-4-5"  # for sub-agents and jobs
ASKERS = ("on-call", "release-desk", "support-desk", "finance")


class SampleJob(NamedTuple):
    name: str
    cron: str
    summary: str
    error: str
    last_run: str = "ok"


JOBS = (
    SampleJob("Inbox triage", "*/5 * * * *", "Nothing urgent in 6 new emails.", "The mail server did not answer."),
    SampleJob("Uptime check", "*/15 * * * *", "All 12 services answered.", "The billing service timed out."),
    SampleJob("Morning briefing", "0 7 * * *", "Posted the day’s agenda.", "The calendar could not be read."),
    SampleJob("Dependency audit", "30 2 * * *", "No new advisories.", "The advisory feed returned HTTP 503.", "failed"),
    SampleJob("Weekly cost report", "0 9 * * 1", "Spending is 4% below last week.", "No data.", "missed"),
)
JOB_STEPS = {
    "Inbox triage": ("Fetch new mail", "Sort it by urgency"),
    "Uptime check": ("Read services.yaml", "Call each health check"),
    "Morning briefing": ("Read the open tickets", "Read the calendar"),
    "Dependency audit": ("List the dependencies", "Fetch the advisories"),
    "Weekly cost report": ("Read last week’s report", "Fetch the invoices"),
}
