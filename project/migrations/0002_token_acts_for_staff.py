from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("project", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="token",
            name="acts_for_staff",
            field=models.BooleanField(
                default=False,
                help_text="A service token may also act for staff, and use each user's permissions.",
                verbose_name="acts for staff",
            ),
        ),
        migrations.AlterField(
            model_name="token",
            name="is_service",
            field=models.BooleanField(
                default=False,
                help_text="It may act for any named user who is not staff.",
                verbose_name="service token",
            ),
        ),
    ]
