"""Every route as each role. Their sockets are walked in tests/live/test_socket.py."""

import json
import time
from contextlib import contextmanager
from copy import deepcopy
from html.parser import HTMLParser
from urllib.parse import urljoin, urlsplit

import pytest
from django.db import transaction
from django.test import Client
from django.urls import get_resolver, resolve

from dashboard.accounts import tokens
from dashboard.accounts.models import Token
from dashboard.alerts import channels, rules
from dashboard.alerts.models import Alert, Delivery
from dashboard.headers import POLICY
from dashboard.queues.models import Queue
from tests.support.alerting import rule, tell
from tests.support.routes import PAGES, WHO, filled, plain, reaches, routes

# Each is in the messages, and nowhere else.
PRIVATE = ("waiting-argument", "running-argument", "dead-argument", "DeclinedCard")


@pytest.fixture
def world(lists, watch, team):
    """One of everything, by the names that routes give their ids."""
    lists.put("jobs", b'{"args": ["running-argument"]}', b'{"args": ["waiting-argument"]}')
    lists.reserve("jobs", 1)
    letter = json.dumps({"args": ["dead-argument"], "error": "DeclinedCard", "password": "hunter2"}).encode()
    lists.kill("jobs", letter, letter, letter)
    backlog, _ = rule(above=0), rule(name="Dead", metric="dead", above=0)
    watched = watch(lists)
    dlq = watched.index("jobs:dlq")
    Queue.objects.update(watched_until=time.time() + 60)
    watched.sample()
    tell()
    assert "DeclinedCard" in Delivery.objects.get().text
    purge = watched.carry_out(watched.preview(dlq, "purge", "dead-argument password=hunter2"), limit=1)
    alert = Alert.objects.get(rule=backlog)
    tokens.create("tester", team["viewer"].user)
    return {
        "queue_id": dlq.id,
        "letter_id": watched.letters(dlq)[0].pk,
        "operation_id": purge.pk,
        "alert_id": alert.pk,
        "silence_id": rules.silence("tester", alert, "alert", 600, "Deploying").pk,
        "channel_id": channels.add("tester", "Chat", "json://127.0.0.1:1/hunter2", for_all_rules=False).pk,
        "rule_id": backlog.pk,
        "source_id": watched.source.pk,
        "user_id": team["viewer"].user.pk,
        "token_id": Token.objects.get().pk,
    }


@contextmanager
def undone():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def test_every_route_has_an_expectation():
    of_the_api = dict(routes(get_resolver("dashboard.api.urls")))
    assert dict(routes()).keys() - of_the_api.keys() == PAGES.keys()


def test_each_page_admits_the_expected_roles_and_no_others(world, team):
    # Mails link everyone to a DLQ's letters, so a viewer is led on to its numbers.
    instead = {"/queues/<queue_id>/letters/": f"/queues/{world['queue_id']}/"}
    wrong = []
    for route, (*leasts, _) in PAGES.items():
        for method, least in zip(("GET", "POST"), leasts, strict=True):
            for who in WHO:
                client, cookies = team[who], deepcopy(team[who].cookies)
                with undone():
                    reply = client.generic(method, filled(route, world))
                client.cookies = cookies  # One route logs out.
                to = urlsplit(reply.get("Location", "")).path
                is_refused = reply.status_code == 403 or to == ("/login/" if who == "anyone" else instead.get(route))
                if is_refused == reaches(who, least):
                    wrong.append((method, route, who, reply.status_code))
    assert wrong == []


def test_no_page_takes_a_post_without_its_csrf_token(world, team):
    client = Client(enforce_csrf_checks=True)
    client.force_login(team["admin"].user)
    for route in PAGES:
        reply = client.post(filled(route, world))
        assert (route, reply.status_code, "Nothing was done" in reply.text) == (route, 403, True)


class Offers(HTMLParser):
    """Where a page's links and buttons lead."""

    def __init__(self, address, html):
        super().__init__()
        self.address, self.links, self.posts, self._forms, self._inside = address, set(), set(), {}, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "a":
            self.links.add(urljoin(self.address, given["href"]))
        elif tag == "form":
            action = given.get("method") == "post" and given.get("action", self.address)
            self._inside = self._forms[given.get("id")] = given.get("hx-post", action)
        elif tag == "button":
            form = self._forms[given["form"]] if "form" in given else self._inside
            if target := given.get("formaction", form):
                self.posts.add(target)

    def handle_endtag(self, tag):
        self._inside = None if tag == "form" else self._inside


def crawl(client):
    """Each page that can be reached by links, in one variant for each set of query parameters."""
    pages, waiting, posts, seen = {}, ["/"], set(), set()
    while waiting:
        parts = urlsplit(address := waiting.pop())
        if (kind := (parts.path, *(pair.partition("=")[0] for pair in parts.query.split("&")[-1:]))) not in seen:
            seen.add(kind)
            reply = client.get(address, follow=True)
            assert (address, reply.status_code) == (address, 200)
            assert reply["Content-Security-Policy"] == POLICY or address == "/api/v1/docs"
            if reply["Content-Type"].startswith("text/html"):
                pages[address] = reply.text
                offers = Offers(reply.request["PATH_INFO"], reply.text)
                waiting += sorted(offers.links)
                posts |= {plain("/" + resolve(urlsplit(each).path).route) for each in offers.posts}
    return pages, posts


@pytest.mark.parametrize("who", WHO[1:])
def test_a_role_is_offered_only_what_it_can_use_and_a_viewer_sees_nothing_of_a_message(world, team, who):
    pages, posts = crawl(team[who])
    assert [route for route in posts if not reaches(who, PAGES[route][1])] == []
    assert who in {PAGES[route][1] for route in posts}
    everything = "".join(pages.values())
    assert [text for text in PRIVATE if text in everything] == ([] if who == "viewer" else list(PRIVATE))
    # Editing a letter has to show it whole, and is audited.
    assert [address for address, html in pages.items() if "hunter2" in html and "/edit/" not in address] == []


def test_a_refusal_says_which_role_it_takes_and_is_never_swapped_into_a_page(team):
    assert "needs the admin role, and yours is operator" in team["operator"].get("/users/").text
    assert team["anyone"].get("/?q=x", headers={"HX-Request": "true"})["HX-Refresh"] == "true"
