import time

from django.db import models


class SetupLink(models.Model):
    """Lets whoever can read the server's output create the first admin."""

    token_hash = models.CharField(max_length=64, unique=True)
    expires_at = models.FloatField()


class AuditEntry(models.Model):
    """Who did what. It names its subject in words, so that it outlives it."""

    at = models.FloatField(default=time.time)
    actor = models.CharField(max_length=150)
    action = models.CharField(max_length=40)
    subject = models.TextField()
    detail = models.JSONField(default=dict)
