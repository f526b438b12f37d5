import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('lifecycle', '0004_move_facts_into_rows'),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name='event',
            name='tool_failures',
        ),
        migrations.RemoveField(
            model_name='channel',
            name='described',
        ),
        migrations.RemoveField(
            model_name='delivery',
            name='old_attempts',
        ),
        migrations.RemoveField(
            model_name='delivery',
            name='old_parts',
        ),
        migrations.RemoveField(
            model_name='delivery',
            name='text',
        ),
        migrations.RemoveField(
            model_name='event',
            name='failed_tool',
        ),
        migrations.AlterField(
            model_name='delivery',
            name='due_at',
            field=models.DateTimeField(blank=True, editable=False, null=True),
        ),
        migrations.AlterField(
            model_name='delivery',
            name='holder',
            field=models.CharField(blank=True, editable=False, max_length=25),
        ),
        migrations.AlterField(
            model_name='delivery',
            name='turn',
            field=models.ForeignKey(blank=True, db_index=False, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='deliveries', to='lifecycle.turn'),
        ),
        migrations.AlterField(
            model_name='subagent',
            name='heard',
            field=models.DateTimeField(),
        ),
        migrations.AddIndex(
            model_name='channel',
            index=models.Index(condition=models.Q(('due_at__isnull', False)), fields=['due_at'], name='channels_due'),
        ),
        migrations.AddIndex(
            model_name='delivery',
            index=models.Index(fields=['turn', 'proactive', 'kind', 'phase', 'said_at', 'id'], name='deliveries_by_turn'),
        ),
        migrations.AddIndex(
            model_name='delivery',
            index=models.Index(condition=models.Q(('news', ''), _negated=True), fields=['channel', 'conversation', 'id'], name='news_in_use'),
        ),
        migrations.AddIndex(
            model_name='delivery',
            index=models.Index(fields=['key', 'turn', 'channel'], name='deliveries_by_key'),
        ),
        migrations.AddIndex(
            model_name='delivery',
            index=models.Index(fields=['digest', 'channel', 'turn'], name='deliveries_by_digest'),
        ),
        migrations.AddIndex(
            model_name='delivery',
            index=models.Index(fields=['phase', 'kind', 'created_at', 'agent', 'platform', 'channel'], name='deliveries_over_time'),
        ),
        migrations.AddIndex(
            model_name='delivery',
            index=models.Index(condition=models.Q(('report_deadline__isnull', False)), fields=['report_deadline'], name='deliveries_waiting'),
        ),
        migrations.AddIndex(
            model_name='subagent',
            index=models.Index(fields=['turn', 'state', 'spawned_at'], name='subagents_by_turn'),
        ),
        migrations.AddIndex(
            model_name='subagent',
            index=models.Index(fields=['turn', 'doing', 'heard'], name='subagents_by_silence'),
        ),
        migrations.AddIndex(
            model_name='toolcall',
            index=models.Index(fields=['turn', 'is_shown', 'started_at'], name='calls_by_start'),
        ),
        migrations.AddIndex(
            model_name='toolcall',
            index=models.Index(fields=['turn', 'state', 'subagent'], name='calls_by_state'),
        ),
        migrations.AddIndex(
            model_name='toolcall',
            index=models.Index(condition=models.Q(('state', 'failed')), fields=['ended_at', 'name', 'turn'], name='calls_that_failed'),
        ),
        migrations.AddIndex(
            model_name='turn',
            index=models.Index(condition=models.Q(('needs_reconcile', True)), fields=['id'], name='turns_to_reconcile'),
        ),
    ]
