"""The alerts and silences that people are shown."""

from collections.abc import Iterable

from django.db.models import QuerySet

from dashboard.alerts.models import Alert, Silence


def alerts() -> QuerySet[Alert]:
    """Firing, then pending, then resolved, which is how those words sort. The newest of each comes first."""
    return Alert.objects.filter(source__removed=False).order_by("state", "-since", "id")


def firing() -> QuerySet[Alert]:
    return alerts().filter(state=Alert.State.FIRING)


def silences(now: float) -> QuerySet[Silence]:
    """Those in force, the first to end first."""
    return Silence.objects.filter(until__gt=now).order_by("until", "id")


def is_silenced(alert: Alert, in_force: Iterable[Silence]) -> bool:
    return not alert.resolved_at and any(silence.mutes(alert) for silence in in_force)
