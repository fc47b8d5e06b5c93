from contextlib import ExitStack

import pytest
import requests
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.support.product import PASSWORD
from tests.support.routes import PAGES, WHO, filled, reaches, routes


def log_in(product, name):
    """A session of a user's own."""
    with requests.Session() as session:
        session.trust_env = False
        session.get(f"{product.url}/login/")
        post(product, session, "/login/", username=name, password=PASSWORD)
        return session


def post(product, session, path, **fields):
    token = next(cookie.value for cookie in session.cookies if "csrf" in cookie.name)
    session.post(product.url + path, {"csrfmiddlewaretoken": token, **fields}).raise_for_status()


def open_socket(product, session, path="/", origin=None):
    cookies = "; ".join(f"{cookie.name}={cookie.value}" for cookie in session.cookies)
    url = product.url.replace("http", "ws") + path
    return connect(url, origin=origin or product.url, additional_headers={"Cookie": cookies}, proxy=None)


def outcome(*arguments, **options):
    try:
        with open_socket(*arguments, **options) as socket:
            return socket.recv(15) and "served"
    except ConnectionClosed as closed:
        return closed.rcvd.code
    except InvalidStatus as refused:
        return refused.response.status_code


def receive_until(socket, text):
    """All that came."""
    received = ""
    while text not in received:
        received += socket.recv(15)
    return received


@pytest.fixture
def sessions(product, lists):
    lists.put("jobs", b"private-argument")
    product.serve(lists.url)
    product.create_admin()
    for role in ("viewer", "operator"):
        product.post("/users/", name=role, role=role, password=PASSWORD)
    return {"anyone": requests.Session(), "admin": product} | {who: log_in(product, who) for who in WHO[1:3]}


def test_each_socket_admits_the_expected_roles_from_our_own_origin_and_shows_each_its_own_view(
    product, sessions, lists
):
    seen, expected = {}, {}
    for route, _ in routes():
        least = PAGES[route][2] if route in PAGES else None
        for who in WHO:
            seen[route, who] = outcome(product, sessions[who], filled(route, {}))
            expected[route, who] = 403 if not least else "served" if reaches(who, least) else 4401
    assert seen == expected
    for refused in ({"origin": "http://127.0.0.1:1"}, {"origin": "null"}, {"path": "/nowhere/"}):
        assert outcome(product, product, **refused) == 403

    page = f"/queues/{product.queue_id('jobs')}/"
    with open_socket(product, sessions["operator"], page) as one, open_socket(product, sessions["viewer"], page) as two:
        assert "private-argument" in receive_until(one, "Oldest waiting")
        lists.put("jobs", *[b"x"] * 41)
        receive_until(one, "<b>42</b>")
        shown = receive_until(two, "<b>42</b>")
        assert ("Oldest waiting" in shown, "private-argument" in shown) == (True, False)


def test_an_open_socket_ends_at_a_logout_demotion_or_removal_and_others_go_on(product, sessions, lists):
    operator = product.sql("SELECT id FROM auth_user WHERE username = 'operator'")[0][0]
    endings = [
        ("viewer", lambda: post(product, sessions["viewer"], "/logout/")),
        ("operator", lambda: product.post(f"/users/{operator}/", role="viewer", active="on")),
        ("operator", lambda: product.run("user", "remove", "operator")),  # From another process.
    ]
    with ExitStack() as stack:
        bystander = stack.enter_context(open_socket(product, product))
        for who, end in endings:
            socket = stack.enter_context(open_socket(product, sessions[who]))
            receive_until(socket, ">jobs</a>")
            end()
            with pytest.raises(ConnectionClosed, match="4401"):
                receive_until(socket, "never sent")
        lists.put("jobs", *[b"x"] * 41)
        receive_until(bystander, "<b>42</b>")
