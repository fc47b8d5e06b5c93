"""A DLQ in RabbitMQ. A message is published and confirmed, and only then acknowledged, so it arrives at least once."""

from collections.abc import Sequence
from contextlib import closing

from collectors.at_least_once import AtLeastOnce, with_copies_done
from collectors.contract import Batch, BrokerError, DeadMessage, Outcome, Parcel, QueueInfo, Result
from collectors.rabbitmq import messages
from collectors.rabbitmq.link import Server
from collectors.rabbitmq.receiving import PAGE, Receiver
from collectors.rabbitmq.sending import Outgoing


class RabbitMqDeadLetters(AtLeastOnce):
    refs_repeat = True  # A message has no id, so it is known by its content.

    def __init__(self, server: Server, name: str) -> None:
        self._server = server
        self._name = name

    def visit(self, *, exactly_once: bool = False, taking: int | None = None) -> "closing[RabbitMqVisit]":
        return closing(RabbitMqVisit(self._server, self._name, taking))

    def pack(self, message: DeadMessage, target: QueueInfo) -> Parcel:
        return Parcel(message, target.key, messages.packed(message))

    def lane(self, message: DeadMessage, target: QueueInfo) -> None:
        return None


class RabbitMqVisit(Receiver):
    batch_limit = PAGE

    def send(self, batch: Batch, parcels: Sequence[Parcel]) -> list[Outcome]:
        outcomes = self.sender.send([Outgoing(parcel.target, *messages.unpacked(parcel)) for parcel in parcels])
        return with_copies_done(parcels, outcomes)

    def remove(self, batch: Batch, dead: Sequence[DeadMessage], /) -> list[Outcome]:
        """A failure is raised, which leaves the batch open: to look for these again could take their twins."""
        try:
            self.acknowledge([message.handle for message in dead])
        except BrokerError as error:
            raise BrokerError(str(error)) from None
        return [Outcome(Result.DONE)] * len(dead)
