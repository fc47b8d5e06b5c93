"""boto3 clients for one region, and AWS's errors in our terms."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from collectors.contract import BrokerError

CONCURRENCY = 32
_THROTTLED = ("RequestThrottled", "ThrottlingException", "Throttling", "KmsThrottled", "KMS.ThrottlingException")
_MISSING = ("AWS.SimpleQueueService.NonExistentQueue", "QueueDoesNotExist")

T = TypeVar("T")
R = TypeVar("R")


class AwsRefusal(BrokerError):
    """AWS answered no, so the call is known to have done nothing."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}", permanent=code not in _THROTTLED)
        self.missing = code in _MISSING


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        code, message = (error.response.get("Error", {}).get(part, "") for part in ("Code", "Message"))
        if error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500) >= 500 and code not in _THROTTLED:
            raise BrokerError(f"{code}: {message}") from None
        raise AwsRefusal(code, message) from None
    except NoCredentialsError:
        raise BrokerError(
            "No AWS credentials were found. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
            permanent=True,
        ) from None
    except BotoCoreError as error:
        raise BrokerError(str(error)) from None


class Aws:
    def __init__(self, region: str) -> None:
        self._region = region
        self._clients: dict[tuple[str, int], Any] = {}
        self._lock = threading.Lock()

    def call(self, service: str, operation: str, *, attempts: int = 3, **arguments: Any) -> dict[str, Any]:
        with translated_errors():
            reply: dict[str, Any] = getattr(self._client(service, attempts), operation)(**arguments)
        return reply

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def _client(self, service: str, attempts: int) -> Any:
        with self._lock:
            if (service, attempts) not in self._clients:
                config = Config(
                    connect_timeout=3,
                    read_timeout=15,
                    retries={"mode": "standard", "total_max_attempts": attempts},
                    max_pool_connections=CONCURRENCY * 2,
                )
                session = boto3.Session(region_name=self._region)
                self._clients[service, attempts] = session.client(service, config=config)
            return self._clients[service, attempts]


def side_by_side(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """SQS takes one queue, or ten messages, a call, so speed comes only from making many calls at once."""
    with ThreadPoolExecutor(CONCURRENCY, "sqs") as pool:
        return list(pool.map(function, items))
