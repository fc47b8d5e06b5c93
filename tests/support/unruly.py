"""What real SQS does and no emulator does, as a fault for SqsProxy."""

import random

from tests.support.proxies import HANG_UP, aws_error


class Unruly:
    def __init__(self, seed, rate=0.3):
        self.injected = set()
        self._dice = random.Random(seed)
        self._rate = rate
        self._faults = {
            "ReceiveMessage": [self.false_empty, self.short_batch, self.duplicate_delivery],
            "GetQueueAttributes": [self.lagging_counts],
            "SendMessageBatch": [self.failed_entry, self.lost_reply, self.throttled],
            "DeleteMessageBatch": [self.failed_entry, self.lost_reply, self.idle_delete, self.lapsed_handle],
        }

    def __call__(self, action, request, forward):
        if action in self._faults and self._dice.random() < self._rate:
            fault = self._dice.choice(self._faults[action])
            self.injected.add(fault.__name__)
            return fault(request, forward)
        return None

    def false_empty(self, request, forward):
        return 200, {}

    def short_batch(self, request, forward):
        return forward({**request, "MaxNumberOfMessages": 1})

    def duplicate_delivery(self, request, forward):
        status, reply = forward()
        return status, {"Messages": reply.get("Messages", []) + reply.get("Messages", [])[:1]}

    def lagging_counts(self, request, forward):
        status, reply = forward()
        reply["Attributes"]["ApproximateNumberOfMessages"] = str(self._dice.choice([0, 3]))
        return status, reply

    def lost_reply(self, request, forward):
        forward()
        return HANG_UP

    def throttled(self, request, forward):
        return aws_error("RequestThrottled")

    def failed_entry(self, request, forward):
        return self._but_first(request, forward, "Failed", {"Code": "InternalError", "SenderFault": False})

    def lapsed_handle(self, request, forward):
        message = "Value for parameter ReceiptHandle is invalid. Reason: The receipt handle has expired."
        return self._but_first(
            request, forward, "Failed", {"Code": "InvalidParameterValue", "Message": message, "SenderFault": True}
        )

    def idle_delete(self, request, forward):
        return self._but_first(request, forward, "Successful", {})

    def _but_first(self, request, forward, listed_as, fields):
        first, *rest = request["Entries"]
        _, reply = forward({**request, "Entries": rest}) if rest else (200, {})
        reply.setdefault(listed_as, []).append({"Id": first["Id"], **fields})
        return 200, reply
