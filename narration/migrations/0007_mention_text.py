from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('narration', '0006_pending_mentions'),
    ]

    operations = [
        migrations.AddField(
            model_name='pendingmention',
            name='sender_name',
            field=models.CharField(blank=True, max_length=255),
        ),
        migrations.AddField(
            model_name='pendingmention',
            name='text',
            field=models.TextField(blank=True),
        ),
    ]
