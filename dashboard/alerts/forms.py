from collections.abc import Callable
from typing import Any, TypeVar

from django import forms

from collectors.units import format_duration, parse_count, parse_duration
from dashboard.alerts import recipients
from dashboard.alerts.models import Metric, Rule

T = TypeVar("T")


class RuleForm(forms.Form):
    name = forms.CharField(max_length=100)
    queues = forms.CharField(max_length=500, help_text="Names, in which * stands for anything: orders*, billing")
    metric = forms.ChoiceField(label="Watch", choices=Metric.choices)
    above = forms.CharField(label="Fire above", help_text="A count such as 1,000, or for age a time such as 15m.")
    for_seconds = forms.CharField(
        label="Hold time", required=False, help_text="How long it must stay above before the alert fires, such as 5m."
    )
    clear_below = forms.CharField(
        label="Resolve below", required=False, help_text="Optional. A lower level stops an alert from flapping."
    )
    recipients = forms.CharField(required=False, max_length=10_000)

    def __init__(self, data: Any, rule: Rule) -> None:
        initial = {"name": rule.name, "queues": rule.queues, "metric": rule.metric}
        if rule.pk:
            initial |= {
                "above": rule.above_text,
                "clear_below": "" if rule.clear_below is None else rule.clear_below_text,
                "for_seconds": format_duration(rule.for_seconds, exact=True),
                "recipients": ", ".join(rule.recipients),
            }
        super().__init__(data, initial=initial, label_suffix="")
        default = ", ".join(recipients.default())
        self.fields["recipients"].help_text = f"If left empty: {default}" if default else "Email addresses."

    def clean_above(self) -> int:
        return self._level("above")

    def clean_clear_below(self) -> int | None:
        if not self.cleaned_data["clear_below"]:
            return None
        level = self._level("clear_below")
        if not 0 < level <= self.cleaned_data.get("above", level) + 1:
            raise forms.ValidationError("This must be more than 0, and no higher than the level that fires.")
        return level

    def clean_for_seconds(self) -> int:
        return round(self._parsed("for_seconds", lambda text: parse_duration(text or "0")))

    def clean_recipients(self) -> list[str]:
        return self._parsed("recipients", recipients.parse)

    def _level(self, field: str) -> int:
        return round(
            self._parsed(field, parse_duration if self.cleaned_data.get("metric") == Metric.AGE else parse_count)
        )

    def _parsed(self, field: str, parse: Callable[[str], T]) -> T:
        try:
            return parse(self.cleaned_data[field])
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None
