from django import template

from dashboard.queues.history import Window
from dashboard.queues.models import Source

register = template.Library()


@register.simple_tag
def simulated_percent(source: Source, window: Window) -> int:
    """How much of a chart's width lies before its source was added."""
    return round(100 * min(max((source.created_at - window.start) / (window.end - window.start), 0), 1))
