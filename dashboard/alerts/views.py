from typing import Any

from django.contrib import messages
from django.db.models import Prefetch
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from dashboard.alerts import notices, rules
from dashboard.alerts.forms import RuleForm
from dashboard.alerts.models import Alert, Mail, Metric, Rule
from dashboard.live.parts import Part, render_page, shows
from dashboard.paging import Page
from dashboard.queues import status
from dashboard.queues.totals import TOTALS


def _context(query: QueryDict) -> dict[str, Any]:
    queues = {queue.id: queue for queue in status.of_sources(status.all_sources())}
    page = Page.of(query, Alert.objects.count())
    mails = Prefetch("mail_set", Mail.objects.defer("text", "html").order_by("id"))
    # The states sort as firing, pending, resolved.
    found = Alert.objects.select_related("rule", "queue").prefetch_related(mails).order_by("state", "-since")
    return {
        "page": page,
        "alerts": [
            (alert, queue := queues.get(alert.queue_id), queue and notices.value_text(queue, alert.rule.metric))
            for alert in found[page.start : page.end]
        ],
        "rules": [(rule, sum(map(rule.covers, queues.values()))) for rule in Rule.objects.order_by("name")],
    }


@shows(totals=TOTALS, part=Part("alerts/tables.html", _context, ("alerts", "queues")))
def alerts(request: HttpRequest) -> HttpResponse:
    return render_page(request, "alerts/alerts.html")


@shows(totals=TOTALS)
def edit_rule(request: HttpRequest, rule_id: int | None = None) -> HttpResponse:
    if rule_id is None:
        rule = Rule(queues=request.GET.get("queues", "*"), metric=request.GET.get("metric", Metric.DEPTH))
    else:
        rule = get_object_or_404(Rule, pk=rule_id)
    form = RuleForm(request.POST or None, rule)
    if form.is_valid():
        rules.save(request.user.get_username(), rule, form.cleaned_data)
        messages.success(request, f"Saved the rule “{rule.name}”.")
        return redirect("alerts")
    return render_page(request, "alerts/rule.html", {"form": form, "rule": rule})


@require_POST
def delete_rule(request: HttpRequest, rule_id: int) -> HttpResponse:
    rule = get_object_or_404(Rule, pk=rule_id)
    rules.delete(request.user.get_username(), rule)
    messages.success(request, f"Deleted the rule “{rule.name}”.")
    return redirect("alerts")
