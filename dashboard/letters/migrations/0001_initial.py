import time
import uuid

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("queues", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Index",
            fields=[
                (
                    "dlq",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="queues.queue",
                    ),
                ),
                ("present", models.BigIntegerField(default=0)),
                ("removed", models.BigIntegerField(default=0)),
                ("version", models.BigIntegerField(default=0)),
                ("read_at", models.FloatField(null=True)),
                ("complete", models.BooleanField(default=False)),
                ("error", models.TextField(default="")),
            ],
        ),
        migrations.CreateModel(
            name="Letter",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("ref", models.BinaryField()),
                ("identity", models.BigIntegerField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("present", "In the DLQ"),
                            ("held", "Held"),
                            ("redriven", "Redriven"),
                            ("purged", "Purged"),
                            ("gone", "Gone"),
                        ],
                        max_length=10,
                    ),
                ),
                ("left_at", models.FloatField(null=True)),
                ("origin", models.BinaryField(null=True)),
                ("size", models.IntegerField()),
                ("at", models.BigIntegerField()),
                ("sent_at", models.FloatField(null=True)),
                ("died_at", models.FloatField(null=True)),
                ("caution", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Cause",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("fingerprint", models.BigIntegerField()),
                ("task", models.TextField()),
                ("title", models.TextField()),
                (
                    "dlq",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="queues.queue"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Payload",
            fields=[
                (
                    "letter",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="letters.letter",
                    ),
                ),
                ("summary", models.TextField()),
                ("error", models.TextField()),
                ("attributes", models.JSONField(null=True)),
                ("body", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Words",
            fields=[
                (
                    "letter",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="letters.letter",
                    ),
                ),
                ("dlq_id", models.BigIntegerField()),
                ("text", models.TextField()),
            ],
        ),
        migrations.AddField(
            model_name="letter",
            name="cause",
            field=models.ForeignKey(
                db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, to="letters.cause"
            ),
        ),
        migrations.AddField(
            model_name="letter",
            name="dlq",
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="queues.queue"),
        ),
        migrations.CreateModel(
            name="Operation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "action",
                    models.CharField(
                        choices=[
                            ("scan", "Scan"),
                            ("hold", "Hold"),
                            ("redrive", "Redrive"),
                            ("purge", "Purge"),
                            ("undo", "Undo"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("preview", "Preview"),
                            ("running", "Running"),
                            ("paused", "Paused"),
                            ("done", "Done"),
                            ("stopped", "Stopped"),
                            ("cancelled", "Cancelled"),
                            ("failed", "Failed"),
                        ],
                        default="preview",
                        max_length=10,
                    ),
                ),
                ("token", models.UUIDField(default=uuid.uuid4)),
                ("actor", models.CharField(max_length=150)),
                ("query", models.TextField(default="")),
                ("rate", models.IntegerField(default=0)),
                ("all_to_target", models.BooleanField(default=False)),
                ("edited", models.BinaryField(null=True)),
                ("exactly_once", models.BooleanField(default=False)),
                ("origins", models.JSONField(default=list)),
                ("cautions", models.JSONField(default=list)),
                ("created_at", models.FloatField(default=time.time)),
                ("started_at", models.FloatField(null=True)),
                ("finished_at", models.FloatField(null=True)),
                ("cancelled_by", models.CharField(default="", max_length=150)),
                ("error", models.TextField(default="")),
                ("trial", models.IntegerField(default=0)),
                ("trial_seconds", models.IntegerField(default=0)),
                ("trial_after", models.BigIntegerField(null=True)),
                ("trial_sent_at", models.FloatField(null=True)),
                ("trial_passed", models.BooleanField(default=False)),
                ("total", models.BigIntegerField(default=0)),
                ("done", models.BigIntegerField(default=0)),
                ("missing", models.BigIntegerField(default=0)),
                ("failed", models.BigIntegerField(default=0)),
                ("possible_duplicates", models.BigIntegerField(default=0)),
                ("batch", models.BigIntegerField(default=0)),
                ("open_batch", models.JSONField(null=True)),
                ("dlq", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="queues.queue")),
                (
                    "target",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="queues.queue"
                    ),
                ),
                (
                    "undoes",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="undone_by",
                        to="letters.operation",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Item",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "operation_id", "letter_id", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "state",
                    models.SmallIntegerField(
                        choices=[(0, "Not done"), (1, "Removing"), (2, "Done"), (3, "Missing"), (4, "Failed")],
                        db_default=0,
                    ),
                ),
                ("reason", models.TextField(db_default="")),
                (
                    "letter",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="letters.letter",
                    ),
                ),
                (
                    "operation",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="letters.operation"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "cause_id", "minute", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("minute", models.BigIntegerField()),
                ("count", models.BigIntegerField()),
                (
                    "cause",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="letters.cause"),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="cause",
            constraint=models.UniqueConstraint(fields=("dlq", "fingerprint"), name="one_cause_per_fingerprint"),
        ),
        migrations.AddIndex(
            model_name="letter",
            index=models.Index(fields=["dlq", "left_at"], name="letter_dead"),
        ),
    ]
