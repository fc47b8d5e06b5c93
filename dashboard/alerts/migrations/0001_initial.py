import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("queues", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Rule",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100)),
                ("queues", models.CharField(max_length=500)),
                (
                    "metric",
                    models.CharField(
                        choices=[
                            ("depth", "Depth"),
                            ("age", "Age of the oldest message"),
                            ("in_flight", "In flight"),
                            ("dead", "Dead letters"),
                        ],
                        max_length=20,
                    ),
                ),
                ("above", models.BigIntegerField()),
                ("clear_below", models.BigIntegerField(blank=True, null=True)),
                ("for_seconds", models.IntegerField(default=0)),
                ("recipients", models.JSONField(blank=True, default=list)),
            ],
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "state",
                    models.CharField(
                        choices=[("pending", "Pending"), ("firing", "Firing"), ("resolved", "Resolved")],
                        db_index=True,
                        max_length=10,
                    ),
                ),
                ("since", models.FloatField()),
                ("fired_at", models.FloatField(db_index=True, null=True)),
                ("resolved_at", models.FloatField(null=True)),
                ("queue", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="queues.queue")),
                ("rule", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="alerts.rule")),
            ],
        ),
        migrations.CreateModel(
            name="Mail",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("recipient", models.CharField(max_length=320)),
                ("subject", models.TextField()),
                ("text", models.TextField()),
                ("html", models.TextField()),
                ("message_id", models.CharField(max_length=300)),
                ("in_reply_to", models.CharField(default="", max_length=300)),
                ("created_at", models.FloatField()),
                ("due_at", models.FloatField(db_index=True, null=True)),
                ("attempts", models.IntegerField(default=0)),
                ("sent_at", models.FloatField(null=True)),
                ("error", models.TextField(default="")),
                (
                    "alert",
                    models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, to="alerts.alert"),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="alert",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "resolved"), _negated=True),
                fields=("rule", "queue"),
                name="one_open_alert",
            ),
        ),
    ]
