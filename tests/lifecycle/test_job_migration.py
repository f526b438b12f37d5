"""Jobs as 0.1.0 stored them."""

from datetime import timedelta

import pytest
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.state import ProjectState
from django.utils import timezone


@pytest.fixture
def migrate(transactional_db):
    """Applies one of lifecycle's migrations to new, empty tables, in a transaction that is rolled back."""
    loader, state = MigrationLoader(connection), ProjectState()
    with pytest.raises(InterruptedError), connection.schema_editor() as editor:
        for table in connection.introspection.table_names():
            # SQLite drops the search index's own tables along with it.
            if table.startswith("lifecycle_") and not table.startswith("lifecycle_searchindex_"):
                editor.execute(editor.sql_delete_table % {"table": editor.quote_name(table)})

        def apply(prefix):
            connection.check_constraints()
            loader.get_migration_by_prefix("lifecycle", prefix).apply(state, editor)
            while editor.deferred_sql:
                editor.execute(editor.deferred_sql.pop(0), None)
            state.clear_delayed_apps_cache()
            return state.apps

        yield apply
        raise InterruptedError


def test_each_job_keeps_its_state_and_a_hung_run_gets_a_deadline(migrate):
    old, long_ago = migrate("0001"), timezone.now() - timedelta(days=3)
    source = old.get_model("lifecycle", "Source").objects.create(name="agent")
    stored = {
        "new": ("ok", []),
        "failed": ("failed", ["failed"]),
        "pruned": ("missed", []),
        "hung": ("running", ["running"]),
    }
    for key, (state, runs) in stored.items():
        job = old.get_model("lifecycle", "Job").objects.create(source=source, key=key, state=state)
        for run in runs:
            job.runs.create(state=run, at=long_ago)
    jobs = migrate("0002").get_model("lifecycle", "Job").objects.all()
    runs = {job.key: [run.state for run in job.runs.all()] for job in jobs}
    assert runs == {"new": [], "failed": ["failed"], "pruned": ["missed"], "hung": ["running"]}
    hung = jobs.get(due_at__lte=timezone.now())
    assert (hung.key, hung.runs.get().deadline) == ("hung", hung.due_at)
