"""Letters died of one cause if they have the same task and the same error, but for its particulars. Pure."""

import re
from functools import lru_cache
from hashlib import blake2b

from collectors.formats.description import LINE_LENGTH
from collectors.formats.secrets import mask

VERSION = 1  # Raise it when the rules change, so that old and new causes are not mixed.

_KINDS = {
    "url": r"[a-z][a-z0-9+]{1,12}://[^\s'\"<>)]+",
    "email": r"[\w.+-]{1,64}@[\w-]+\.[\w.-]*\w",
    "address": r"\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?",
    "time": r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*(?:Z|[+-]\d\d:?\d\d)?",
    # A long word with a digit in it. Short ones, such as sha256, are more often names, and keep their letters.
    "id": r"(?=[A-Za-z0-9_-]{0,100}\d)(?=[A-Za-z0-9_-]{0,100}[A-Za-z])[A-Za-z0-9_-]{8,}(?<!Error)(?<!Exception)",
}
_PARTICULAR = re.compile(
    r"(?<![A-Za-z0-9_])(?:" + "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()) + ")"
    r"|(?P<n>\d+(?:[.,]\d+)*)"
)
_DIGITS = bytes.maketrans(b"123456789", b"0" * 9)


def normalised(error: str) -> str:
    # Errors mostly differ only in their digits, so without them most are found in the cache.
    return _normalised(error[:LINE_LENGTH].encode().translate(_DIGITS), error[: error.find(":") + 1][:80])


@lru_cache(maxsize=4096)
def _normalised(error: bytes, head: str) -> str:
    kept = head if re.fullmatch(r"[A-Za-z_][\w.]*(?:Error|Exception):", head) else ""  # A class, such as S3Error.
    return kept + _PARTICULAR.sub(lambda match: f"<{match.lastgroup}>", mask(error.decode()[len(kept) :]))


def title(error: str, shape: str, origin: str) -> str:
    return (
        normalised(error) if error else f"No error given: {normalised(shape)}" + (f" from {origin}" if origin else "")
    )


def fingerprint(task: str, title: str) -> int:
    return digest(f"{VERSION}\n{task}\n{title}".encode())


def digest(data: bytes) -> int:
    """As a signed 64-bit number."""
    return int.from_bytes(blake2b(data, digest_size=8).digest(), signed=True)
