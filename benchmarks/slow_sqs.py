"""An in-memory SQS that takes 20 ms a call. The emulator is too slow to time anything against.

It locks no FIFO group, so it shows only our side of a FIFO queue's cost. Run as `python -m benchmarks.slow_sqs PORT`.
"""

import asyncio
import sys
import uuid
from collections import deque
from hashlib import md5

import orjson
import uvicorn

from dashboard.demo.servers import HOST

LATENCY = 0.02


class Fake:
    def __init__(self):
        self.queues = {}

    def _queue(self, request):
        return self.queues[request["QueueUrl"].rpartition("/")[2]]

    def GetQueueUrl(self, request):
        return {"QueueUrl": f"http://{HOST}/000000000000/{request['QueueName']}"}

    def GetMetricData(self, request):
        return {"MetricDataResults": []}

    def Fill(self, request):
        """Not SQS's: makes queues at once, each with its attributes, bodies and their source."""
        for name, (attributes, bodies, source) in request.items():
            arn = "arn:aws:sqs:us-east-1:000000000000:"
            system = {"DeadLetterQueueSourceArn": arn + source} if source else {}
            groups = ({"MessageGroupId": str(n % 100)} if name.endswith(".fifo") else {} for n in range(len(bodies)))
            waiting = deque(self._message(body, system | group) for body, group in zip(bodies, groups, strict=True))
            self.queues[name] = {"attributes": {"QueueArn": arn + name, **attributes}, "waiting": waiting, "hidden": {}}
        return {}

    def Bodies(self, request):
        """Not SQS's either."""
        return {name: [message["Body"] for message in self.queues[name]["waiting"]] for name in request}

    def _message(self, body, system):
        identity = uuid.uuid4().hex
        digest = md5(body.encode()).hexdigest()
        return {
            "MessageId": identity,
            "ReceiptHandle": identity,
            "Body": body,
            "MD5OfBody": digest,
            "Attributes": system,
        }

    def ListQueues(self, request):
        start = int(request.get("NextToken", 0))
        end = start + request["MaxResults"]
        urls = [self.GetQueueUrl({"QueueName": name})["QueueUrl"] for name in list(self.queues)[start:end]]
        return {"QueueUrls": urls, **({"NextToken": str(end)} if end < len(self.queues) else {})}

    def GetQueueAttributes(self, request):
        queue = self._queue(request)
        counts = {"": len(queue["waiting"]), "NotVisible": len(queue["hidden"]), "Delayed": 0}
        return {
            "Attributes": queue["attributes"] | {f"ApproximateNumberOfMessages{k}": str(n) for k, n in counts.items()}
        }

    def ReceiveMessage(self, request):
        queue = self._queue(request)
        messages = [queue["waiting"].popleft() for _ in range(min(10, len(queue["waiting"])))]
        queue["hidden"].update((message["ReceiptHandle"], message) for message in messages)
        return {"Messages": messages}

    def _each(self, request, act):
        for entry in request["Entries"]:
            act(self._queue(request), entry)
        return {"Successful": [{"Id": entry["Id"]} for entry in request["Entries"]], "Failed": []}

    def SendMessageBatch(self, request):
        return self._each(
            request, lambda queue, entry: queue["waiting"].append(self._message(entry["MessageBody"], {}))
        )

    def DeleteMessageBatch(self, request):
        return self._each(request, lambda queue, entry: queue["hidden"].pop(entry["ReceiptHandle"]))

    def ChangeMessageVisibilityBatch(self, request):
        def change(queue, entry):
            if not entry["VisibilityTimeout"]:
                queue["waiting"].append(queue["hidden"].pop(entry["ReceiptHandle"]))

        return self._each(request, change)

    async def serve(self, scope, receive, send):
        body, more = b"", True
        while more:
            part = await receive()
            body, more = body + part.get("body", b""), part.get("more_body")
        action = dict(scope["headers"])[b"x-amz-target"].decode().rpartition(".")[2]
        answer = orjson.dumps(getattr(self, action)(orjson.loads(body)))
        await asyncio.sleep(LATENCY)
        headers = [(b"content-length", b"%d" % len(answer))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": answer})


if __name__ == "__main__":
    uvicorn.run(Fake().serve, host=HOST, port=int(sys.argv[1]), interface="asgi3", lifespan="off", log_level="warning")
