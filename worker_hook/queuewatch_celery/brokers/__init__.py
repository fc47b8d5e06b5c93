"""All that differs from one transport to the next."""

from .amqp import Amqp
from .base import Broker
from .redis import Redis
from .sqs import Sqs

# By kombu's driver_type. "redis" covers TLS, Unix sockets and Sentinel as well.
BROKERS: dict[str, type[Broker]] = {"amqp": Amqp, "redis": Redis, "sqs": Sqs}
