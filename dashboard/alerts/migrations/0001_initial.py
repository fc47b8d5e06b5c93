import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("queues", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Channel",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, unique=True)),
                ("service", models.CharField(max_length=100)),
                ("sealed_url", models.TextField()),
                ("for_all_rules", models.BooleanField(default=True)),
            ],
        ),
        migrations.CreateModel(
            name="Defaults",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
            ],
        ),
        migrations.CreateModel(
            name="Flow",
            fields=[
                (
                    "queue",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="queues.queue",
                    ),
                ),
                ("arrived", models.BigIntegerField(null=True)),
                ("moved_at", models.FloatField()),
                ("ever_dead", models.BigIntegerField(default=0)),
                ("deaths", models.BigIntegerField(default=0)),
                ("recent", models.JSONField(default=list)),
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
                ("above", models.BigIntegerField(default=0)),
                ("fired_with", models.TextField(default="")),
                ("resolved_with", models.TextField(default="")),
                ("acknowledged_by", models.CharField(default="", max_length=150)),
                ("told_at", models.FloatField(null=True)),
                ("told_deaths", models.BigIntegerField(default=0)),
                ("times_told", models.IntegerField(default=0)),
                ("untold", models.BooleanField(db_index=True, default=False)),
                ("queue", models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, to="queues.queue")),
                ("source", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="queues.source")),
            ],
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("recipient", models.CharField(max_length=320)),
                ("event", models.CharField(max_length=10)),
                ("closes", models.BooleanField(default=False)),
                ("subject", models.TextField()),
                ("text", models.TextField()),
                ("html", models.TextField()),
                ("message_id", models.CharField(max_length=300)),
                ("in_reply_to", models.CharField(default="", max_length=300)),
                ("created_at", models.FloatField(db_index=True)),
                ("due_at", models.FloatField(db_index=True, null=True)),
                ("attempts", models.IntegerField(default=0)),
                ("sent_at", models.FloatField(null=True)),
                ("error", models.TextField(default="")),
                ("alerts", models.ManyToManyField(related_name="deliveries", to="alerts.alert")),
                (
                    "channel",
                    models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, to="alerts.channel"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Rule",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100)),
                ("queues", models.CharField(default="*", max_length=500)),
                ("sources", models.CharField(default="*", max_length=500)),
                ("kind", models.CharField(default="", max_length=20)),
                ("sure_queues_only", models.BooleanField(default=False)),
                (
                    "metric",
                    models.CharField(
                        choices=[
                            ("depth", "Depth"),
                            ("age", "Age of the oldest message"),
                            ("in_flight", "In flight"),
                            ("in_flight_age", "Longest time in flight"),
                            ("dead", "Dead letters"),
                            ("new_dead", "New dead letters"),
                            ("not_draining", "Backlog that is not draining"),
                            ("no_consumer", "Backlog with no consumer"),
                            ("no_arrivals", "Time with no arrivals"),
                            ("expiring", "Letters about to expire"),
                            ("unreachable", "Source unreachable"),
                        ],
                        max_length=20,
                    ),
                ),
                ("above", models.BigIntegerField(default=0)),
                ("clear_below", models.BigIntegerField(null=True)),
                ("for_seconds", models.IntegerField(default=0)),
                (
                    "severity",
                    models.CharField(
                        choices=[("warning", "Warning"), ("critical", "Critical")], default="warning", max_length=10
                    ),
                ),
                ("recipients", models.JSONField(default=list)),
                ("runbook_url", models.CharField(default="", max_length=1000)),
                ("channels", models.ManyToManyField(to="alerts.channel")),
            ],
        ),
        migrations.AddField(
            model_name="alert",
            name="rule",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="alerts.rule"),
        ),
        migrations.CreateModel(
            name="Silence",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("until", models.FloatField(db_index=True)),
                ("reason", models.CharField(max_length=500)),
                ("actor", models.CharField(max_length=150)),
                ("queue", models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, to="queues.queue")),
                ("rule", models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, to="alerts.rule")),
                (
                    "source",
                    models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, to="queues.source"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Override",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("above", models.BigIntegerField()),
                ("queue", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="queues.queue")),
                (
                    "rule",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="alerts.rule"),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("rule", "queue"), name="one_override")],
            },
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
