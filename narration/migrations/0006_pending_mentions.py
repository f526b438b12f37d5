from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('narration', '0005_rate_limits'),
    ]

    operations = [
        migrations.CreateModel(
            name='PendingMention',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('platform', models.CharField(max_length=40)),
                ('token_variable', models.CharField(max_length=600)),
                ('channel', models.CharField(max_length=255)),
                ('message', models.CharField(max_length=255)),
                ('sender', models.CharField(max_length=255)),
                ('direct', models.BooleanField()),
                ('heard_at', models.DateTimeField()),
                ('due_at', models.DateTimeField(db_index=True)),
            ],
        ),
    ]
