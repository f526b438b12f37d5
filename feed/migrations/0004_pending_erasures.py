import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('feed', '0003_webhook_paused_until'),
        ('lifecycle', '0014_fill_askers_and_search'),
    ]

    operations = [
        migrations.CreateModel(
            name='PendingErasure',
            fields=[
                ('turn', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='+', serialize=False, to='lifecycle.turn')),
                ('since', models.DateTimeField(null=True)),
            ],
        ),
    ]
