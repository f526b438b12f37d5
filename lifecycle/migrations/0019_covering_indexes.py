from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('lifecycle', '0018_heartbeat_time'),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name='toolcall',
            name='calls_that_failed',
        ),
        migrations.RemoveIndex(
            model_name='turn',
            name='turns_over_time',
        ),
        migrations.AddIndex(
            model_name='toolcall',
            index=models.Index(condition=models.Q(('state', 'failed')), fields=['ended_at', 'name', 'turn', 'state'], name='calls_that_failed'),
        ),
        migrations.AddIndex(
            model_name='turn',
            index=models.Index(fields=['state', 'opened_at', 'answered_at', 'agent', 'platform', 'channel', 'id'], name='turns_over_time'),
        ),
    ]
