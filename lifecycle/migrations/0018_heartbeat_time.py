from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('lifecycle', '0017_incident_advice'),
    ]

    operations = [
        migrations.AddField(
            model_name='source',
            name='beat_at',
            field=models.DateTimeField(blank=True, null=True),
        ),
    ]
