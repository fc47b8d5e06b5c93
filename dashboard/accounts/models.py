import time

from django.contrib.auth.models import User
from django.db import models


class SetupLink(models.Model):
    """Lets whoever can read the server's output create the first admin."""

    token_hash = models.CharField(max_length=64, unique=True)
    expires_at = models.FloatField()


class Token(models.Model):
    user = models.ForeignKey(User, models.CASCADE)
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.FloatField(default=time.time)
    used_at = models.FloatField(null=True)  # To within an hour.


class Guess(models.Model):
    """A recent try at a password, which was wrong or is being checked."""

    name_key = models.CharField(max_length=64, db_index=True)
    browser = models.CharField(max_length=32)  # Empty for any that has never logged in under this name.
    at = models.FloatField()


class AuditEntry(models.Model):
    """Who did what. It names its subject in words, so that it outlives it."""

    at = models.FloatField(default=time.time)
    actor = models.CharField(max_length=150)
    action = models.CharField(max_length=40, db_index=True)
    subject = models.TextField()
    detail = models.JSONField(default=dict)
