"""Times are seconds since the epoch. A null number is unknown."""

import time

from django.db import models

from collectors.contract import READ_ONLY

STALE_AFTER_INTERVALS = 3


class _NotRemoved(models.Manager["Source"]):
    def get_queryset(self) -> models.QuerySet["Source"]:
        return super().get_queryset().filter(removed=False)


class Source(models.Model):
    name = models.CharField(max_length=200, unique=True)
    address = models.CharField(max_length=1000, unique=True)  # The URL without its secrets.
    sealed_url = models.TextField()
    options = models.JSONField(default=dict)
    memory = models.JSONField(default=dict)  # The collector's own, for the next one to start from.
    created_at = models.FloatField(default=time.time)
    removed = models.BooleanField(default=False)  # It is being deleted, a little at a time.

    sampled_at = models.FloatField(null=True)  # The last sample that worked.
    attempted_at = models.FloatField(null=True)
    sample_seconds = models.FloatField(null=True)
    interval = models.FloatField(default=0)  # The longest that the collector means to leave between samples.
    error = models.TextField(default="")
    discovered = models.BooleanField(default=False)  # Whether it has been searched to the end for queues.
    evaluated = models.BooleanField(default=False)  # Whether alerts have seen all that it had when it was added.
    details = models.JSONField(default=list)  # See collectors.contract.Facts, for the next too.
    omission = models.TextField(default="")
    revision = models.BigIntegerField(default=0)  # Rises whenever one of its queues' rows is written.
    wanted_at = models.FloatField(default=0)  # Someone asked for a sample that starts after this.
    watched_until = models.FloatField(default=0)

    objects = _NotRemoved()
    everything = models.Manager["Source"]()

    @property
    def read_only(self) -> bool:
        return bool(READ_ONLY.parse(self.options.get(READ_ONLY.name) or READ_ONLY.default))

    def is_stale(self, now: float) -> bool:
        allowed = STALE_AFTER_INTERVALS * self.interval + (self.sample_seconds or 0)
        return self.sampled_at is not None and now - self.sampled_at > allowed


class Queue(models.Model):
    """A queue and its current reading. See collectors.contract for the fields that the two share."""

    source = models.ForeignKey(Source, models.CASCADE, db_index=False)
    key = models.BinaryField()
    group = models.BinaryField()
    digest = models.BinaryField()  # Of those two, which may be longer than PostgreSQL can index.
    kind = models.CharField(max_length=20)
    name = models.TextField()
    namespace = models.TextField()
    is_dlq = models.BooleanField()
    dlq_key = models.BinaryField(null=True)
    access = models.CharField(max_length=10)
    note = models.TextField()
    findings = models.TextField()
    retention = models.IntegerField(null=True)
    doubtful = models.BooleanField()
    private = models.TextField()

    depth = models.BigIntegerField(null=True)
    in_flight = models.BigIntegerField(null=True)
    scheduled = models.BigIntegerField(null=True)
    oldest_by = models.FloatField(null=True)
    oldest_after = models.FloatField(null=True)
    lower_bounds = models.CharField(max_length=100)
    consumers = models.IntegerField(null=True)
    in_flight_since = models.FloatField(null=True)
    arrived = models.BigIntegerField(null=True)
    age_as_of = models.FloatField(null=True)
    retrying = models.BigIntegerField(null=True)
    dead_share = models.BigIntegerField(null=True)
    error = models.TextField()

    dead = models.BigIntegerField(null=True)  # A DLQ's messages in any state, plus those that we hold.
    read_at = models.FloatField(null=True)  # Set where it differs from the source's last sample.
    retired = models.BooleanField()  # The source no longer has it.
    anchors = models.TextField()  # Two earlier readings, as JSON, from which its trend is measured.
    revision = models.BigIntegerField()  # The source's, when this row was last written.

    held = models.BigIntegerField(db_default=0)  # Letters whose only copy is ours.
    watched_until = models.FloatField(db_default=0, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["source", "digest"], name="one_queue_per_key")]
        indexes = [
            models.Index(fields=["source", "revision"], name="queue_revision"),
            models.Index(fields=["source", "held"], name="queue_held"),
        ]


class Point(models.Model):
    """A stretch of history in which a queue's reading changed: its peaks, and what it ended on.

    The stretches up to the next point repeat the ending values, and so are not stored.
    """

    pk = models.CompositePrimaryKey("queue_id", "step", "at")
    queue = models.ForeignKey(Queue, models.CASCADE, db_index=False)
    step = models.IntegerField()  # Its length in seconds.
    at = models.BigIntegerField()
    depth = models.BigIntegerField(null=True)
    in_flight = models.BigIntegerField(null=True)
    age = models.BigIntegerField(null=True)
    dead = models.BigIntegerField(null=True)
    last_depth = models.BigIntegerField(null=True)
    last_in_flight = models.BigIntegerField(null=True)
    last_age = models.BigIntegerField(null=True)
    last_dead = models.BigIntegerField(null=True)
    oldest_at = models.BigIntegerField(null=True)  # Set where the age goes on growing with the clock.


class Glimpse(models.Model):
    """A look into a queue whose page is open."""

    queue = models.OneToOneField(Queue, models.CASCADE, primary_key=True)
    at = models.FloatField()
    peek = models.JSONField(null=True)  # A collectors.contract.Peek. None where looking is not harmless.
    error = models.TextField(default="")


class Gap(models.Model):
    """A time in which a source was not sampled."""

    source = models.ForeignKey(Source, models.CASCADE, db_index=False)
    start = models.FloatField()
    end = models.FloatField()

    class Meta:
        indexes = [models.Index(fields=["source", "end"], name="gap_end")]
