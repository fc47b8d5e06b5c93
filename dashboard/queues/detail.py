"""One queue's figures and charts."""

import time
from typing import Any

from django.http import QueryDict
from django.utils import timezone

from dashboard.alerts.models import Alert, Metric
from dashboard.alerts.standing import SHOWN_ON, Standing
from dashboard.live.parts import Part
from dashboard.queues import charts, findings, glimpses, history, sampling, status
from dashboard.queues.history import DAY, HOUR

FIRINGS_DRAWN = 200
RANGES = {"15m": 900, "1h": HOUR, "3h": 3 * HOUR, "1d": DAY, "7d": 7 * DAY, "30d": 30 * DAY, "15mo": 456 * DAY}


def _context(query: QueryDict, queue_id: int) -> dict[str, Any]:
    queue, standing = status.of_queue(queue_id), Standing()
    chosen = query.get("range", "") if query.get("range") in RANGES else "15m"
    window = history.Window.ending(time.time(), RANGES[chosen])
    dlq = queue if queue.info.is_dlq else queue.dlq
    subjects = {} if queue.info.is_dlq else dict.fromkeys((Metric.DEPTH, Metric.AGE, Metric.IN_FLIGHT), queue)
    if dlq:
        subjects[Metric.DEAD] = dlq
    series = history.series(queue.source, list({subject.id for subject in subjects.values()}), window)
    alerts = Alert.objects.filter(queue_id__in=list(series), fired_at__isnull=False).exclude(
        resolved_at__lt=window.start
    )
    fired = alerts.order_by("-fired_at").values_list(
        "queue_id", "rule__metric", "rule__name", "fired_at", "resolved_at"
    )[:FIRINGS_DRAWN]
    return {
        "queue": queue,
        "state": standing.state(queue),
        "alerts": standing.alerts(queue),
        "findings": findings.of(queue),
        "unknowns": findings.unknowns(queue),
        **glimpses.context(queue),
        "ranges": RANGES,
        "range": chosen,
        "step": window.step,
        "charts": [
            charts.chart(
                metric.label
                if subject is queue or len(subject.feeders) < 2
                else f"All dead letters in {subject.title}",
                [values[history.METRICS.index(metric)] for values in series[subject.id]],
                window,
                [(each.rule.name, each.above) for each in standing.thresholds(subject) if each.rule.metric == metric],
                [
                    (name, start, end)
                    for on, watched, name, start, end in fired
                    if (on, SHOWN_ON[Metric(watched)]) == (subject.id, metric)
                ],
                timezone.get_current_timezone(),
                seconds=metric == Metric.AGE,
            )
            for metric, subject in subjects.items()
        ],
    }


DETAIL = Part("queues/detail.html", _context, ("queues", "alerts"), sampling.watch_queue)
