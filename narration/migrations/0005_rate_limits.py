from django.db import migrations, models
from django.utils import timezone


class Migration(migrations.Migration):
    dependencies = [("narration", "0004_drop_moved_columns")]

    operations = [
        migrations.RenameModel("Pace", "RateLimit"),
        migrations.AddField(
            "RateLimit",
            "updated_at",
            models.DateTimeField(db_index=True, default=timezone.now),
            preserve_default=False,
        ),
    ]
