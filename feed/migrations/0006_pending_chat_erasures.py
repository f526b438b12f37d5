from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('feed', '0005_alerts'),
    ]

    operations = [
        migrations.CreateModel(
            name='PendingChatErasure',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('platform', models.CharField(max_length=40)),
                ('channel', models.CharField(max_length=255)),
                ('forgotten_at', models.DateTimeField()),
            ],
        ),
    ]
