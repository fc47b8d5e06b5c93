import time

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Queue",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.BinaryField()),
                ("group", models.BinaryField()),
                ("digest", models.BinaryField()),
                ("kind", models.CharField(max_length=20)),
                ("name", models.TextField()),
                ("namespace", models.TextField()),
                ("is_dlq", models.BooleanField()),
                ("dlq_key", models.BinaryField(null=True)),
                ("access", models.CharField(max_length=10)),
                ("note", models.TextField()),
                ("findings", models.TextField()),
                ("retention", models.IntegerField(null=True)),
                ("doubtful", models.BooleanField()),
                ("private", models.TextField()),
                ("depth", models.BigIntegerField(null=True)),
                ("in_flight", models.BigIntegerField(null=True)),
                ("scheduled", models.BigIntegerField(null=True)),
                ("oldest_by", models.FloatField(null=True)),
                ("oldest_after", models.FloatField(null=True)),
                ("lower_bounds", models.CharField(max_length=100)),
                ("consumers", models.IntegerField(null=True)),
                ("in_flight_since", models.FloatField(null=True)),
                ("arrived", models.BigIntegerField(null=True)),
                ("age_as_of", models.FloatField(null=True)),
                ("retrying", models.BigIntegerField(null=True)),
                ("dead_share", models.BigIntegerField(null=True)),
                ("error", models.TextField()),
                ("dead", models.BigIntegerField(null=True)),
                ("read_at", models.FloatField(null=True)),
                ("retired", models.BooleanField()),
                ("anchors", models.TextField()),
                ("revision", models.BigIntegerField()),
                ("held", models.BigIntegerField(db_default=0)),
                ("watched_until", models.FloatField(db_default=0, db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name="Source",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200, unique=True)),
                ("address", models.CharField(max_length=1000, unique=True)),
                ("sealed_url", models.TextField()),
                ("options", models.JSONField(default=dict)),
                ("memory", models.JSONField(default=dict)),
                ("created_at", models.FloatField(default=time.time)),
                ("removed", models.BooleanField(default=False)),
                ("sampled_at", models.FloatField(null=True)),
                ("attempted_at", models.FloatField(null=True)),
                ("sample_seconds", models.FloatField(null=True)),
                ("interval", models.FloatField(default=0)),
                ("error", models.TextField(default="")),
                ("discovered", models.BooleanField(default=False)),
                ("evaluated", models.BooleanField(default=False)),
                ("details", models.JSONField(default=list)),
                ("omission", models.TextField(default="")),
                ("revision", models.BigIntegerField(default=0)),
                ("wanted_at", models.FloatField(default=0)),
                ("watched_until", models.FloatField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Glimpse",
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
                ("at", models.FloatField()),
                ("peek", models.JSONField(null=True)),
                ("error", models.TextField(default="")),
            ],
        ),
        migrations.CreateModel(
            name="Point",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "queue_id", "step", "at", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("step", models.IntegerField()),
                ("at", models.BigIntegerField()),
                ("depth", models.BigIntegerField(null=True)),
                ("in_flight", models.BigIntegerField(null=True)),
                ("age", models.BigIntegerField(null=True)),
                ("dead", models.BigIntegerField(null=True)),
                ("last_depth", models.BigIntegerField(null=True)),
                ("last_in_flight", models.BigIntegerField(null=True)),
                ("last_age", models.BigIntegerField(null=True)),
                ("last_dead", models.BigIntegerField(null=True)),
                ("oldest_at", models.BigIntegerField(null=True)),
                (
                    "queue",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="queues.queue"),
                ),
            ],
        ),
        migrations.AddField(
            model_name="queue",
            name="source",
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="queues.source"),
        ),
        migrations.CreateModel(
            name="Gap",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("start", models.FloatField()),
                ("end", models.FloatField()),
                (
                    "source",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="queues.source"),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="queue",
            index=models.Index(fields=["source", "revision"], name="queue_revision"),
        ),
        migrations.AddIndex(
            model_name="queue",
            index=models.Index(fields=["source", "held"], name="queue_held"),
        ),
        migrations.AddConstraint(
            model_name="queue",
            constraint=models.UniqueConstraint(fields=("source", "digest"), name="one_queue_per_key"),
        ),
        migrations.AddIndex(
            model_name="gap",
            index=models.Index(fields=["source", "end"], name="gap_end"),
        ),
    ]
