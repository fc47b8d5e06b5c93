from django.contrib.auth.views import LogoutView
from django.urls import path

from dashboard.accounts import views as accounts
from dashboard.alerts import views as alerts
from dashboard.letters import letter_views, operation_views
from dashboard.letters import views as letters
from dashboard.queues import source_views
from dashboard.queues import views as queues
from dashboard.runner import views as runner

urlpatterns = [
    path("", queues.overview, name="overview"),
    path("queues/<int:queue_id>/", queues.queue, name="queue"),
    path("queues/<int:queue_id>/letters/", letters.letters, name="letters"),
    path("queues/<int:queue_id>/scan/", operation_views.scan, name="scan"),
    path("queues/<int:queue_id>/preview/", operation_views.preview, name="preview"),
    path("queues/<int:queue_id>/export/", letters.export, name="export"),
    path("letters/<int:letter_id>/raw/", letter_views.raw, name="raw-letter"),
    path("letters/<int:letter_id>/reveal/", letter_views.reveal, name="reveal"),
    path("letters/<int:letter_id>/edit/", letter_views.edit, name="edit-letter"),
    path("operations/<int:operation_id>/", operation_views.operation, name="operation"),
    path("operations/<int:operation_id>/letters/", operation_views.record, name="operation-letters"),
    path("operations/<int:operation_id>/start/", operation_views.start, name="start"),
    path("operations/<int:operation_id>/cancel/", operation_views.cancel, name="cancel"),
    path("operations/<int:operation_id>/undo/", operation_views.undo, name="undo"),
    path("alerts/", alerts.alerts, name="alerts"),
    path("rules/new/", alerts.edit_rule, name="new-rule"),
    path("rules/<int:rule_id>/", alerts.edit_rule, name="rule"),
    path("rules/<int:rule_id>/delete/", alerts.delete_rule, name="delete-rule"),
    path("sources/", source_views.sources, name="sources"),
    path("sources/<int:source_id>/", source_views.source, name="source"),
    path("sources/<int:source_id>/remove/", source_views.remove, name="remove-source"),
    path("setup/<str:token>/", accounts.setup, name="setup"),
    path("login/", accounts.Login.as_view(), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("healthz", runner.health, name="health"),
]
