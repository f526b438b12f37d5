from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("feed", "0002_private_text_and_leases")]

    operations = [migrations.AddField("Webhook", "paused_until", models.DateTimeField(editable=False, null=True))]
