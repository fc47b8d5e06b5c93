import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect


def open_socket(product, path="/", origin=None, logged_in=True):
    cookies = "; ".join(f"{cookie.name}={cookie.value}" for cookie in product.cookies) if logged_in else ""
    url = product.url.replace("http", "ws") + path
    return connect(url, origin=origin or product.url, additional_headers={"Cookie": cookies}, proxy=None)


def receive_until(socket, text):
    while text not in socket.recv(15):
        pass


def test_a_socket_needs_a_login_and_our_own_origin_and_ends_with_the_session(product, lists):
    lists.put("jobs", b"x")
    product.serve(lists.url)
    product.create_admin()
    with open_socket(product, logged_in=False) as socket, pytest.raises(ConnectionClosed, match="4401"):
        socket.recv(5)
    for refused in ({"origin": "http://127.0.0.1:1"}, {"origin": "null"}, {"path": "/nowhere/"}):
        with pytest.raises(InvalidStatus, match="403"), open_socket(product, **refused):
            pass
    with open_socket(product) as first, open_socket(product) as second:
        receive_until(first, ">jobs</a>")
        lists.put("jobs", *[b"x"] * 41)
        for socket in (first, second):
            receive_until(socket, "<b>42</b>")
        product.post("/logout/")
        with pytest.raises(ConnectionClosed, match="4401"):
            receive_until(first, "never sent")
