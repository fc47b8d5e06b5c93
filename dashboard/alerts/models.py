import re
from functools import cached_property

from django.db import models

from collectors.names import glob, listed
from collectors.units import format_duration
from dashboard import display
from dashboard.queues.models import Queue
from dashboard.queues.status import Status


class Metric(models.TextChoices):
    DEPTH = "depth", "Depth"
    AGE = "age", "Age of the oldest message"
    IN_FLIGHT = "in_flight", "In flight"
    DEAD = "dead", "Dead letters"


class Rule(models.Model):
    name = models.CharField(max_length=100)
    queues = models.CharField(max_length=500)  # A glob on the name.
    metric = models.CharField(max_length=20, choices=Metric)
    above = models.BigIntegerField()
    clear_below = models.BigIntegerField(null=True, blank=True)
    for_seconds = models.IntegerField(default=0)
    recipients = models.JSONField(default=list, blank=True)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return glob(self.queues, *listed(self.queues))

    def covers(self, queue: Status) -> bool:
        """Dead letters are judged on their DLQ alone, so that each counts once. Nothing else is judged there."""
        if queue.info.is_dlq != (self.metric == Metric.DEAD):
            return False
        match = self._pattern.match
        return any(match(each.info.name) or match(each.title) for each in (queue, *queue.feeders))

    def text(self, value: float | None) -> str:
        if value is not None and self.metric == Metric.AGE:
            return format_duration(value, exact=value in (self.above, self.clear_below))
        return display.count(value)

    @property
    def above_text(self) -> str:
        return self.text(self.above)

    @property
    def clear_below_text(self) -> str:
        return self.text(self.clear_below)


class Alert(models.Model):
    """One rule's state on one queue, from a breach to its end."""

    class State(models.TextChoices):
        PENDING = "pending"
        FIRING = "firing"
        RESOLVED = "resolved"

    rule = models.ForeignKey(Rule, models.CASCADE)
    queue = models.ForeignKey(Queue, models.CASCADE)
    state = models.CharField(max_length=10, choices=State, db_index=True)
    since = models.FloatField()  # When the breach began.
    fired_at = models.FloatField(null=True, db_index=True)
    resolved_at = models.FloatField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["rule", "queue"], condition=~models.Q(state="resolved"), name="one_open_alert"
            )
        ]


class Mail(models.Model):
    """The outbox. A mail is written with the change that causes it, and marked only after it is sent."""

    alert = models.ForeignKey(Alert, models.SET_NULL, null=True)
    recipient = models.CharField(max_length=320)
    subject = models.TextField()
    text = models.TextField()
    html = models.TextField()
    message_id = models.CharField(max_length=300)
    in_reply_to = models.CharField(max_length=300, default="")
    created_at = models.FloatField()
    due_at = models.FloatField(null=True, db_index=True)  # None once it is sent or given up.
    attempts = models.IntegerField(default=0)
    sent_at = models.FloatField(null=True)
    error = models.TextField(default="")
