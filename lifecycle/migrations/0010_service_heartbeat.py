from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("lifecycle", "0009_state_counts")]

    operations = [migrations.RenameModel("Pulse", "ServiceHeartbeat")]
