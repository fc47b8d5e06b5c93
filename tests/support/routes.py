"""Every page, and who is expected to get through. tests/api/test_access.py walks the API and /metrics."""

import re

from django.urls import URLResolver, get_resolver

WHO = ("anyone", "viewer", "operator", "admin")
ANYONE, VIEWER, OPERATOR, ADMIN = WHO

# The least role to GET it, to POST to it, and to open its socket. None where it has no socket.
PAGES = {
    "/": (VIEWER, VIEWER, VIEWER),
    "/queues/<queue_id>/": (VIEWER, VIEWER, VIEWER),
    "/queues/<queue_id>/letters/": (OPERATOR, OPERATOR, OPERATOR),
    "/queues/<queue_id>/scan/": (OPERATOR, OPERATOR, None),
    "/queues/<queue_id>/preview/": (OPERATOR, OPERATOR, None),
    "/queues/<queue_id>/export/": (OPERATOR, OPERATOR, None),
    "/letters/<letter_id>/raw/": (OPERATOR, OPERATOR, None),
    "/letters/<letter_id>/reveal/": (OPERATOR, OPERATOR, None),
    "/letters/<letter_id>/bring-back/": (OPERATOR, OPERATOR, None),
    "/letters/<letter_id>/edit/": (OPERATOR, OPERATOR, OPERATOR),
    "/operations/<operation_id>/": (OPERATOR, OPERATOR, OPERATOR),
    "/operations/<operation_id>/letters/": (OPERATOR, OPERATOR, OPERATOR),
    "/operations/<operation_id>/start/": (OPERATOR, OPERATOR, None),
    "/operations/<operation_id>/cancel/": (OPERATOR, OPERATOR, None),
    "/operations/<operation_id>/undo/": (OPERATOR, OPERATOR, None),
    "/alerts/": (VIEWER, VIEWER, VIEWER),
    "/alerts/<alert_id>/": (VIEWER, OPERATOR, VIEWER),
    "/alerts/<alert_id>/acknowledge/": (OPERATOR, OPERATOR, None),
    "/silences/<silence_id>/end/": (OPERATOR, OPERATOR, None),
    "/delivery/": (VIEWER, ADMIN, VIEWER),
    "/delivery/test/": (ADMIN, ADMIN, None),
    "/channels/<channel_id>/remove/": (ADMIN, ADMIN, None),
    "/rules/new/": (ADMIN, ADMIN, ADMIN),
    "/rules/<rule_id>/": (ADMIN, ADMIN, ADMIN),
    "/rules/<rule_id>/delete/": (ADMIN, ADMIN, None),
    "/rules/<rule_id>/override/<queue_id>/": (ADMIN, ADMIN, None),
    "/rules/try/": (ADMIN, ADMIN, None),
    "/sources/": (VIEWER, ADMIN, VIEWER),
    "/sources/<source_id>/": (VIEWER, ADMIN, VIEWER),
    "/sources/<source_id>/remove/": (ADMIN, ADMIN, ADMIN),
    "/users/": (ADMIN, ADMIN, ADMIN),
    "/users/<user_id>/": (ADMIN, ADMIN, ADMIN),
    "/users/<user_id>/remove/": (ADMIN, ADMIN, None),
    "/account/": (VIEWER, VIEWER, VIEWER),
    "/tokens/<token_id>/revoke/": (VIEWER, VIEWER, None),
    "/audit/": (ADMIN, ADMIN, ADMIN),
    "/setup/<token>/": (ANYONE, ANYONE, None),
    "/login/": (ANYONE, ANYONE, None),
    "/logout/": (VIEWER, VIEWER, None),
    "/healthz": (ANYONE, ANYONE, None),
}


def routes(resolver=None, prefix="/"):
    for each in (resolver or get_resolver()).url_patterns:
        if isinstance(each, URLResolver):
            yield from routes(each, prefix + str(each.pattern))
        else:
            yield plain(prefix + str(each.pattern)), each.callback


def plain(route):
    return re.sub(r"<\w+:", "<", route)


def filled(route, ids):
    return re.sub(r"<(\w+)>", lambda name: str(ids.get(name[1], 1)), route)


def reaches(who, least):
    return WHO.index(who) >= WHO.index(least)
