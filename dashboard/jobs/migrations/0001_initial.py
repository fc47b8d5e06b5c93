from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[("sample", "Sample"), ("dlq", "Dlq"), ("mail", "Mail"), ("tidy", "Tidy")],
                        max_length=10,
                    ),
                ),
                ("target", models.BigIntegerField(default=0)),
                ("due_at", models.FloatField(db_index=True, null=True)),
                ("scheduled_at", models.FloatField(db_index=True, default=0)),
                ("home", models.CharField(default="", max_length=32)),
                ("lease", models.CharField(default="", max_length=32)),
                ("leased_until", models.FloatField(db_index=True, null=True)),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("kind", "target"), name="one_job_per_target")],
            },
        ),
    ]
