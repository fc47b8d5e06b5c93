import time
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect

from collectors import COLLECTORS
from dashboard.live.parts import Part, render_page, shows
from dashboard.queues import sources as store
from dashboard.queues import status
from dashboard.queues.models import Source
from dashboard.queues.totals import TOTALS


class UrlInput(forms.TextInput):
    def format_value(self, value: Any) -> str | None:
        """A URL that failed is offered again for correction, unless it may hold a password."""
        return None if set(value or "") & set("@?") else super().format_value(value)


class SourceForm(forms.Form):
    url = forms.CharField(
        label="Broker URL",
        help_text=f"Such as {' or '.join(collector.example for collector in COLLECTORS)}.",
        widget=UrlInput({"autocomplete": "off", "spellcheck": "false", "autofocus": True}),
    )
    name = forms.CharField(required=False, help_text="Optional.")


def _context(query: QueryDict) -> dict[str, Any]:
    now = time.time()
    return {"sources": [(each, len(status.of_source(each)), each.is_stale(now)) for each in status.all_sources()]}


@shows(totals=TOTALS, part=Part("queues/source_table.html", _context, ("queues",)))
def sources(request: HttpRequest) -> HttpResponse:
    form = SourceForm(request.POST or None)
    if form.is_valid():
        try:
            store.test(form.cleaned_data["url"])
            store.add(request.user.get_username(), **form.cleaned_data)
            return redirect("overview")
        except store.SourceError as error:
            form.add_error("url", str(error))
    return render_page(request, "queues/sources.html", {"form": form, "first": not Source.objects.exists()})


@shows(totals=TOTALS)
def remove(request: HttpRequest, source_id: int) -> HttpResponse:
    source = get_object_or_404(Source, pk=source_id)
    if request.method != "POST":
        return render_page(request, "queues/remove_source.html", {"source": source})
    try:
        store.remove(request.user.get_username(), source)
        messages.success(request, f"Removed {source.name}.")
    except store.SourceError as error:
        messages.error(request, f"{source.name} was not removed. {error}")
    return redirect("sources")
