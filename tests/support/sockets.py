import time

from websockets.sync.client import connect


def open_page(product, path="/", **options):
    cookies = "; ".join(f"{cookie.name}={cookie.value}" for cookie in product.cookies)
    url = product.url.replace("http", "ws") + path
    return connect(url, origin=product.url, additional_headers={"Cookie": cookies}, proxy=None, **options)


def pushed(socket, text, without=None, seconds=30):
    """The next update that has this text, and lacks that."""
    deadline = time.monotonic() + seconds
    while text not in (html := socket.recv(deadline - time.monotonic())) or (without and without in html):
        pass
    return html
