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
                ("seen_at", models.FloatField()),
                ("sent_at", models.FloatField(null=True)),
                ("died_at", models.FloatField(null=True)),
                ("task", models.TextField()),
                ("error", models.TextField()),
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
                ("attributes", models.JSONField(null=True)),
                ("text", models.TextField()),
                ("body", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Operation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "action",
                    models.CharField(
                        choices=[("scan", "Scan"), ("redrive", "Redrive"), ("purge", "Purge"), ("undo", "Undo")],
                        max_length=10,
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("preview", "Preview"),
                            ("running", "Running"),
                            ("done", "Done"),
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
                ("origins", models.JSONField(default=list)),
                ("created_at", models.FloatField(default=time.time)),
                ("started_at", models.FloatField(null=True)),
                ("finished_at", models.FloatField(null=True)),
                ("cancelled_by", models.CharField(default="", max_length=150)),
                ("error", models.TextField(default="")),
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
                        choices=[(0, "Pending"), (1, "Removing"), (2, "Done"), (3, "Missing"), (4, "Failed")],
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
        migrations.AddIndex(
            model_name="letter",
            index=models.Index(fields=["dlq", "left_at"], name="letter_dead"),
        ),
    ]
