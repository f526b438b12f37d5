from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('feed', '0001_initial'),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name='webhookcall',
            name='webhook_calls_in_flight',
        ),
        migrations.RemoveField(
            model_name='webhookcall',
            name='in_flight',
        ),
        migrations.AddField(
            model_name='webhook',
            name='private_text',
            field=models.BooleanField(default=False, help_text='Also quote direct chats, turns with no chat, and channels whose text is not shared.'),
        ),
        migrations.AddField(
            model_name='webhookcall',
            name='holder',
            field=models.CharField(blank=True, editable=False, max_length=25),
        ),
        migrations.AlterField(
            model_name='webhookcall',
            name='due_at',
            field=models.DateTimeField(blank=True, editable=False, null=True),
        ),
        migrations.AddIndex(
            model_name='webhookcall',
            index=models.Index(condition=models.Q(('holder', ''), _negated=True), fields=['webhook'], name='webhook_calls_in_flight'),
        ),
    ]
