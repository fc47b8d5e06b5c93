from django.db import models


class Kind(models.TextChoices):
    SAMPLE = "sample"  # The target is a source.
    DLQ = "dlq"  # The target is a queue: index its letters, and run its operations.
    MAIL = "mail"
    TIDY = "tidy"


class Job(models.Model):
    kind = models.CharField(max_length=10, choices=Kind)
    target = models.BigIntegerField(default=0)
    due_at = models.FloatField(null=True, db_index=True)  # When it is next wanted, even while it runs.
    scheduled_at = models.FloatField(default=0, db_index=True)  # In the future only if the clock has been set back.
    home = models.CharField(max_length=32, default="")  # The runner that has the first claim to it.
    lease = models.CharField(max_length=32, default="")
    leased_until = models.FloatField(null=True, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kind", "target"], name="one_job_per_target")]
