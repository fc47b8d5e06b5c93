"""RabbitMQ's queues, driven as their own users would, each instance on a vhost of its own."""

import json
import re
import threading
from collections import Counter
from urllib.parse import quote

import amqp
import urllib3
from celery import Celery
from kombu import Exchange, Queue

from dashboard.demo.servers import HOST
from tests.support.brokers import Broker
from tests.support.waiting import until

USER, PASSWORD = "tester", "s3cret"
NACK = (60, 120)


class RabbitMq(Broker):
    kind = "rabbitmq"
    options = {"interval": "0.2s", "lag": "0.5s"}
    arguments = {}  # Of every queue.

    def __init__(self, port, management_port, vhost):
        self.port, self.vhost = port, quote(vhost, safe="")
        self.management_url = f"http://{HOST}:{management_port}"
        self.broker_url = f"amqp://{USER}:{PASSWORD}@{HOST}:{port}/{self.vhost}"
        self.url = f"{self.broker_url}?management_url={self.management_url}"
        self._http = urllib3.PoolManager(headers=urllib3.make_headers(basic_auth=f"{USER}:{PASSWORD}"))
        self.api("PUT", f"vhosts/{self.vhost}")
        self._connection = amqp.Connection(f"{HOST}:{port}", USER, PASSWORD, virtual_host=vhost)
        self._connection.connect()
        self.channel = self._connection.channel()
        self.channel.auto_decode = False
        self.is_version_3 = self._connection.server_properties["version"].startswith("3.")
        self._declared, self._reserved = set(), Counter()
        self._lock = threading.RLock()

    def api(self, method, path, body=None):
        reply = self._http.request(method, f"{self.management_url}/api/{path}", json=body)
        assert reply.status < 300, reply.data
        return reply.data and reply.json()

    def queue(self, name, durable=True, auto_delete=False, **arguments):
        """Arguments are written as dead_letter_exchange="x". A queue stays as it was first declared."""
        if name not in self._declared:
            given = {f"x-{key.replace('_', '-')}": value for key, value in (self.arguments | arguments).items()}
            self.channel.queue_declare(name, durable=durable, auto_delete=auto_delete, arguments=given)
            self._declared.add(name)

    def policy(self, pattern, **definition):
        definition = {key.replace("_", "-"): value for key, value in definition.items()}
        self.api("PUT", f"policies/{self.vhost}/only", {"pattern": pattern, "definition": definition})

        def in_effect():
            return [
                each.get("effective_policy_definition") for each in self._listed() if re.search(pattern, each["name"])
            ]

        until(lambda: all(each == definition for each in in_effect()))

    def user(self, name, tags="management", configure="", write="", read=""):
        """Gives the source's URL as that user."""
        name += self.vhost[-8:]
        self.api("PUT", f"users/{name}", {"password": PASSWORD, "tags": tags})
        self.api("PUT", f"permissions/{self.vhost}/{name}", {"configure": configure, "write": write, "read": read})
        return self.url.replace(USER, name)

    def ready(self, name):
        with self._lock:
            return self.channel.queue_declare(name, passive=True).message_count

    def settle(self):
        """Wait until the management API has caught up, for a vhost where nobody else has messages in hand."""

        def is_current(each):
            counts = each.get("messages_ready"), each.get("messages_unacknowledged")
            name = each["name"]
            return name not in self._declared or (
                "effective_policy_definition" in each and counts == (self.ready(name), self._reserved[name])
            )

        until(lambda: all(map(is_current, self._listed())))

    def put(self, name, *bodies, **properties):
        with self._lock:
            self.queue(name)
            self._publish(name, bodies, properties)
        self.settle()

    def reserve(self, name, count):
        self._receive(name, count)
        self._reserved[name] += count
        self.settle()

    def take_messages(self, name, reject=False):
        with self._lock:
            if messages := self._receive(name, self.ready(name)):
                last = messages[-1].delivery_tag
                self.channel.send_method(NACK, "Lbb", (last, True, False)) if reject else self.channel.basic_ack(
                    last, True
                )
                self.ready(name)
        return messages

    def take(self, name):
        return [message.body for message in self.take_messages(name)]

    def dlq_name(self, name):
        return f"{name}-graveyard"  # No name that gives it away: only the dead-letter exchange says that it is a DLQ.

    def kill(self, name, *bodies, **properties):
        """Have RabbitMQ itself move the messages, by rejecting them."""
        self.queue(dlq := self.dlq_name(name))
        self.queue(name, dead_letter_exchange="", dead_letter_routing_key=dlq)
        before = self.ready(dlq)
        self._publish(name, bodies, properties)
        self.fail(name)
        until(lambda: self.ready(dlq) == before + len(bodies))
        self.settle()

    def fail(self, name):
        return [message.body for message in self.take_messages(name, reject=True)]

    def fingerprint(self):
        self.settle()
        return {
            each["name"]: (each["messages"], each.get("message_stats", {}).get("get_empty")) for each in self._listed()
        }

    def close(self):
        self._connection.close()
        self.api("DELETE", f"vhosts/{self.vhost}")

    def _listed(self):
        return self.api("GET", f"queues/{self.vhost}")

    def _publish(self, name, bodies, properties):
        with self._connection.channel() as channel:
            channel.tx_select()
            for body in bodies:
                channel.basic_publish(amqp.Message(body, **{"delivery_mode": 2} | properties), routing_key=name)
            channel.tx_commit()

    def _receive(self, name, count):
        if count < 10:
            return [message for _ in range(count) if (message := self.channel.basic_get(name))]
        messages = []
        self.channel.basic_qos(0, count, False)
        consumer = self.channel.basic_consume(name, callback=messages.append)
        while len(messages) < count:
            self._connection.drain_events(timeout=20)
        self.channel.basic_cancel(consumer)
        return messages


class QuorumQueues(RabbitMq):
    """With no delivery limit."""

    @property
    def arguments(self):
        return {"queue_type": "quorum"} | ({} if self.is_version_3 else {"delivery_limit": -1})


class LimitedQueues(RabbitMq):
    """With a delivery limit that a few looks would use up."""

    arguments = {"queue_type": "quorum", "delivery_limit": 2}


class CeleryOnRabbitMq(QuorumQueues):
    def __init__(self, *arguments, **named):
        super().__init__(*arguments, **named)
        self.app = Celery(broker=self.broker_url, set_as_current=False)
        self.app.conf.broker_transport_options = {"confirm_publish": True}
        self._producing = self.app.connection()

    def take(self, name):
        return [json.loads(body)[0][0].encode() for body in super().take(name)]

    def fail(self, name):
        return [message.headers["id"] for message in self.take_messages(name, reject=True)]

    def close(self):
        self._producing.release()
        super().close()

    def _publish(self, name, bodies, options):
        queue = Queue(name, Exchange(""), name, no_declare=True)
        for body in bodies:
            self.app.send_task("keep", [body.decode()], queue=queue, connection=self._producing, **options)
