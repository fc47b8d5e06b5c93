"""One AMQP connection with one channel. py-amqp runs the protocol, and messages pass it by as bytes."""

import socket
import ssl
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from struct import Struct
from typing import Any, NamedTuple

import amqp  # type: ignore[import-untyped]

from collectors.contract import BrokerError
from collectors.rabbitmq.management import Management
from collectors.rabbitmq.urls import Location

TIMEOUT_SECONDS = 20
# py-amqp gives up on a peer that has taken no data for 1 s, which RabbitMQ's flow control can cause.
_PATIENCE = {socket.TCP_USER_TIMEOUT: TIMEOUT_SECONDS * 1000} if hasattr(socket, "TCP_USER_TIMEOUT") else {}

_METHOD, _HEADER, _BODY = 1, 2, 3
_FRAME, _TAG, _CONTENT = Struct(">BHI"), Struct(">Q"), Struct(">HHQ")
# The methods of the class "basic" that we read or write ourselves.
_PUBLISH, _RETURN, _DELIVER, _GET, _GET_OK, _GET_EMPTY, _ACK = (
    bytes([0, 60, 0, method]) for method in (40, 50, 60, 70, 71, 72, 80)
)

Frame = tuple[int, int, bytes]


class Server(NamedTuple):
    location: Location
    ca_file: str
    api: Management
    lag: float  # How old the API's numbers can be.


class Delivery(NamedTuple):
    tag: int
    properties: bytes
    body: bytes


class Publication(NamedTuple):
    queue: bytes
    properties: bytes
    body: bytes


class Refusal(BrokerError):
    """RabbitMQ closed the channel over something that we asked."""

    def __init__(self, code: int, text: str) -> None:
        super().__init__(f"RabbitMQ said: {text}", permanent=code in (amqp.AccessRefused.code, amqp.NotAllowed.code))
        self.code = code


class Link:
    def __init__(self, server: Server, heartbeat: int = 0) -> None:
        location = self._location = server.location
        self.deliveries: list[Delivery] = []
        self._returned: set[bytes] = set()  # The queues that turned out not to exist.
        self._answers = 0  # To basic.get.
        self._consumers = 0
        self._published = 0
        self._unconfirmed: set[int] = set()
        self._nacked: set[int] = set()
        tls = {"server_hostname": location.host, "cert_reqs": ssl.CERT_REQUIRED, "ca_certs": server.ca_file or None}
        self._connection = amqp.Connection(
            *(location.server, location.user, location.password, "PLAIN"),
            virtual_host=location.vhost,
            client_properties={"connection_name": "Queuewatch"},
            ssl=tls if location.secure else False,
            connect_timeout=TIMEOUT_SECONDS,
            heartbeat=heartbeat,
            socket_settings=_PATIENCE,
            frame_handler=self._frame_handler,
        )
        try:
            with self._translating():
                self._connection.connect()
                self._connection.sock.settimeout(TIMEOUT_SECONDS)
                self._channel = self._connection.channel()
        except BrokerError:
            self._connection.collect()
            raise
        self._channel.events["basic_ack"].add(self._confirm)
        self._channel.events["basic_nack"].add(lambda tag, multiple: self._nacked.update(self._confirm(tag, multiple)))
        self.version: str = self._connection.server_properties.get("version", "")

    def ready(self, queue: str) -> int:
        """Exactly, and now."""
        with self._translating():
            return int(self._channel.queue_declare(queue, passive=True).message_count)

    def get(self, queue: str, count: int) -> None:
        """Add up to so many messages to `deliveries`, without becoming a consumer."""
        name, self._answers = queue.encode(), 0
        self._write([self._frame(_METHOD, _GET + b"\0\0" + bytes([len(name)]) + name + b"\0")] * count)
        self._wait(lambda: self._answers == count)

    def consume(self, queue: str, count: int, patience: float) -> None:
        """The same as a consumer, which leaves once it has that many, or has had nothing for a while."""
        wanted = len(self.deliveries) + count
        with self._translating():
            self._channel.basic_qos(0, count, False)
            self._consumers += 1  # A quorum queue puts messages back in the order of their consumers' tags.
            consumer = self._channel.basic_consume(queue, f"queuewatch-{self._consumers:09}")
            with suppress(TimeoutError):
                while len(self.deliveries) < wanted:
                    self._connection.blocking_read(patience)
            self._channel.basic_cancel(consumer)

    def ack(self, tags: Iterable[int]) -> None:
        """In a transaction, which has an answer, and reaches a quorum queue as one command.

        A channel holds back its commands while 32 are unanswered, and forgets them if it closes.
        """
        with self._translating():
            self._channel.tx_select()
            self._write([self._frame(_METHOD, _ACK + _TAG.pack(tag) + b"\0") for tag in tags])
            self._channel.tx_commit()

    def publish(self, publications: Sequence[Publication]) -> list[str]:
        """Through the default exchange, as mandatory. For each, once RabbitMQ has answered, why it was not taken."""
        if not self._published:
            with self._translating():
                self._channel.confirm_select()
        tags = range(self._published + 1, self._published + 1 + len(publications))
        self._published, self._unconfirmed, self._nacked, self._returned = tags[-1], set(tags), set(), set()
        self._write([frame for each in publications for frame in self._frames_of(each)])
        self._wait(lambda: not self._unconfirmed)
        return [
            "Its destination no longer exists."
            if each.queue in self._returned
            else "Its destination refused it, as a full queue does." * (tag in self._nacked)
            for tag, each in zip(tags, publications, strict=True)
        ]

    def close(self) -> None:
        """RabbitMQ puts back whatever was not acknowledged, in its order."""
        try:
            with suppress(OSError, amqp.AMQPError):
                if self._connection.connected:
                    self._connection.close()
        finally:
            self._connection.collect()

    def _frames_of(self, publication: Publication) -> Iterator[bytes]:
        queue, properties, body = publication
        yield self._frame(_METHOD, _PUBLISH + b"\0\0\0" + bytes([len(queue)]) + queue + b"\1")
        yield self._frame(_HEADER, _CONTENT.pack(60, 0, len(body)) + properties)
        size = self._connection.frame_max - _FRAME.size - 1
        for at in range(0, len(body), size):
            yield self._frame(_BODY, body[at : at + size])

    def _frame(self, kind: int, payload: bytes) -> bytes:
        return _FRAME.pack(kind, self._channel.channel_id or 0, len(payload)) + payload + b"\xce"

    def _write(self, frames: Sequence[bytes]) -> None:
        with self._translating():
            self._connection.transport.write(b"".join(frames))

    def _wait(self, is_done: Callable[[], bool]) -> None:
        with self._translating():
            while not is_done():
                self._connection.blocking_read()

    def _confirm(self, tag: int, multiple: bool) -> set[int]:
        tags = {each for each in self._unconfirmed if each <= tag} if multiple else {tag}
        self._unconfirmed -= tags
        return tags

    def _frame_handler(self, connection: Any, callback: Any) -> Callable[[Frame], bool]:
        """Takes the frames of messages. py-amqp would change their headers' types, and fails on some that are valid."""
        others = amqp.method_framing.frame_handler(connection, callback)
        method, properties, missing, parts = b"", b"", 0, list[bytes]()

        def handle(frame: Frame) -> bool:
            nonlocal method, properties, missing, parts
            kind, _, payload = frame
            if kind == _HEADER:
                missing, properties, parts = _CONTENT.unpack_from(payload)[2], payload[_CONTENT.size :], []
            elif kind == _BODY:
                missing -= len(payload)
                parts.append(payload)
            elif kind == _METHOD and payload[:4] in (_DELIVER, _GET_OK, _RETURN):
                method = payload
                return False
            elif kind == _METHOD and payload[:4] == _GET_EMPTY:
                self._answers += 1
                return True
            else:
                return bool(others(frame))
            if not missing:
                self._received(method, properties, b"".join(parts))
            return not missing

        return handle

    def _received(self, method: bytes, properties: bytes, body: bytes) -> None:
        if method[:4] == _RETURN:  # A code, a text, the default exchange's empty name, and the routing key.
            self._returned.add(method[7 + method[6] + 2 :])
            return
        at = 4 if method[:4] == _GET_OK else 5 + method[4]  # Past a consumer's tag.
        self._answers += 1
        self.deliveries.append(Delivery(_TAG.unpack_from(method, at)[0], properties, body))

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except amqp.AMQPError as error:
            if isinstance(error, (amqp.ChannelError, amqp.NotAllowed)) and error.reply_code:
                raise Refusal(error.reply_code, error.reply_text) from None
            raise BrokerError(f"RabbitMQ closed the connection: {error.reply_text or error}") from None
        except OSError as error:
            self._connection.collect()  # So that closing does not wait for it again.
            why = "It did not answer in time." if isinstance(error, TimeoutError) else error.strerror or str(error)
            raise BrokerError(f"The connection to RabbitMQ at {self._location.server} failed. {why}") from None
