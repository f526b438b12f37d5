from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('lifecycle', '0005_drop_moved_columns'),
        ('narration', '0003_move_narrations'),
    ]

    operations = [
        migrations.RemoveField(
            model_name='draft',
            name='narrate_at',
        ),
        migrations.RemoveField(
            model_name='draft',
            name='narration',
        ),
        migrations.AlterField(
            model_name='draft',
            name='chat_state_json',
            field=models.TextField(default='{}'),
        ),
        migrations.AlterField(
            model_name='draft',
            name='due_at',
            field=models.DateTimeField(blank=True, editable=False, null=True),
        ),
        migrations.AlterField(
            model_name='draft',
            name='holder',
            field=models.CharField(blank=True, editable=False, max_length=25),
        ),
        migrations.AddIndex(
            model_name='narration',
            index=models.Index(condition=models.Q(('due_at__isnull', False)), fields=['due_at'], name='narrations_due'),
        ),
    ]
