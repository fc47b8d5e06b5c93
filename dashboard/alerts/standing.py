"""How queues stand against the rules, for pages to show."""

from collections import defaultdict
from typing import NamedTuple

from dashboard.alerts.models import Alert, Metric, Rule
from dashboard.queues.status import Status


class State(NamedTuple):
    rank: int  # Worst first.
    word: str
    tone: str


FIRING = State(0, "Firing", "bad")
ERROR = State(1, "Error", "bad")
PENDING = State(2, "Pending", "warn")
STALE = State(3, "Stale", "warn")
UNSERVED = State(4, "No consumer", "warn")
OK = State(5, "OK", "good")
NO_RULE = State(5, "No rule", "plain")


class Standing:
    def __init__(self) -> None:
        self._rules = list(Rule.objects.order_by("above"))
        self._alerts: dict[int, dict[str, str]] = defaultdict(dict)
        open_alerts = Alert.objects.filter(state__in=(Alert.State.PENDING, Alert.State.FIRING))
        for queue_id, metric, state in open_alerts.values_list("queue_id", "rule__metric", "state"):
            if self._alerts[queue_id].get(metric) != Alert.State.FIRING:
                self._alerts[queue_id][metric] = state

    def rank(self, queue: Status) -> int:
        return (self._trouble(queue) or OK).rank

    def state(self, queue: Status) -> State:
        return self._trouble(queue) or (OK if self.rules(queue) else NO_RULE)

    def rules(self, queue: Status) -> list[Rule]:
        return [rule for rule in self._rules if rule.covers(queue)]

    def alerts(self, queue: Status) -> dict[str, str]:
        """The worst alert state on each metric. A work queue's dead figure is its DLQ's, and so is that alert."""
        own = self._alerts.get(queue.id, {})
        return self._alerts.get(queue.dlq.id, {}) | own if queue.dlq else own

    def lowest(self, queue: Status) -> dict[str, str]:
        """The first threshold that each metric would cross, as text."""
        rules = self.rules(queue) + (self.rules(queue.dlq) if queue.dlq and not queue.info.is_dlq else [])
        return dict.fromkeys(Metric.values, "") | {rule.metric: rule.above_text for rule in reversed(rules)}

    def _trouble(self, queue: Status) -> State | None:
        states = self._alerts[queue.id].values() if queue.id in self._alerts else ()
        if Alert.State.FIRING in states:
            return FIRING
        if queue.error or states:
            return ERROR if queue.error else PENDING
        return STALE if queue.stale else UNSERVED if queue.unserved else None
